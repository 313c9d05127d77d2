# Covariances, histograms, and calculus on samples.

- func: cov(Tensor self, *, int correction=1, Tensor? fweights=None, Tensor? aweights=None) -> Tensor
  doc: The covariance matrix of variables that are given as rows.
  variants: function, method
  composite: cov

- func: corrcoef(Tensor self) -> Tensor
  doc: The correlation matrix of variables that are given as rows.
  variants: function, method
  composite: corrcoef
  widen: true

- func: histogram.bins_tensor(Tensor self, Tensor bins, *, Tensor? weight=None, bool density=False) -> (Tensor hist, Tensor bin_edges)
  doc: The count or total weight in each bin, and the bins' edges.
  variants: function, method, out
  primitive: histogram_with_edges

- func: histogram.bin_ct(Tensor self, int bins=100, *, float[]? range=None, Tensor? weight=None, bool density=False) -> (Tensor hist, Tensor bin_edges)
  variants: function, method, out
  primitive: histogram_with_count

- func: _histogramdd_bin_edges(Tensor self, int[] bins, *, float[]? range=None, Tensor? weight=None, bool density=False) -> Tensor[]
  primitive: even_edges

- func: _histogramdd_from_bin_tensors(Tensor self, Tensor[] bins, *, Tensor? weight=None, bool density=False) -> Tensor
  primitive: count_in_bins

- func: segment_reduce(Tensor data, str reduce, *, Tensor? lengths=None, Tensor? indices=None, Tensor? offsets=None, int axis=0, bool unsafe=False, Scalar? initial=None) -> Tensor
  doc: Reduces each run of slices, whose `lengths` or `offsets` are given.
  composite: segment_reduce
  widen: true

- func: trapezoid.x(Tensor y, Tensor x, *, int dim=-1) -> Tensor
  doc: The integral along `dim`, by the trapezoidal rule.
  aliases: trapz
  composite: sum(impl::trapezoid_areas(y, x, dim), {impl::sample_dim(y, dim)})
  widen: true

- func: trapezoid.dx(Tensor y, *, Scalar dx=1, int dim=-1) -> Tensor
  aliases: trapz
  composite: sum(impl::trapezoid_areas(y, dx, dim), {dim})
  widen: true

- func: cumulative_trapezoid.x(Tensor y, Tensor x, *, int dim=-1) -> Tensor
  doc: The running integral along `dim`, by the trapezoidal rule.
  composite: cumsum(impl::trapezoid_areas(y, x, dim), impl::sample_dim(y, dim))
  widen: true

- func: cumulative_trapezoid.dx(Tensor y, *, Scalar dx=1, int dim=-1) -> Tensor
  composite: cumsum(impl::trapezoid_areas(y, dx, dim), dim)
  widen: true

- func: gradient.tensorarrayint(Tensor self, *, Tensor[] spacing, int? dim=None, int edge_order=1) -> Tensor[]
  doc: Estimates a sampled function's slope along each dimension, by central differences.
  composite: gradient(self, spacing, impl::one_or_all_dims(self, dim), edge_order)

- func: gradient.tensorarray(Tensor self, *, Tensor[] spacing, int[] dim, int edge_order=1) -> Tensor[]
  composite: gradient_at_coordinates

- func: gradient.scalarint(Tensor self, *, Scalar? spacing=None, int? dim=None, int edge_order=1) -> Tensor[]
  composite: impl::gradient_with_step(self, spacing.value_or(1), impl::one_or_all_dims(self, dim), edge_order)

- func: gradient.scalararray(Tensor self, *, Scalar spacing, int[] dim, int edge_order=1) -> Tensor[]
  composite: gradient_with_step

- func: gradient.array(Tensor self, *, int[] dim, int edge_order=1) -> Tensor[]
  composite: impl::gradient_with_step(self, 1, dim, edge_order)

- func: gradient.scalarrayint(Tensor self, *, Scalar[] spacing, int? dim=None, int edge_order=1) -> Tensor[]
  composite: gradient(self, spacing, impl::one_or_all_dims(self, dim), edge_order)

- func: gradient.scalarrayarray(Tensor self, *, Scalar[] spacing, int[] dim, int edge_order=1) -> Tensor[]
  composite: gradient_with_steps
