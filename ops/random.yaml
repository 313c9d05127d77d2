# Random numbers, and the layers that use them. docs/random.md gives the order of the draws.

- func: uniform_(Tensor(a!) self, float from=0, float to=1, *, Generator? generator=None) -> Tensor(a!)
  doc: Fills the tensor with numbers drawn evenly from a range that leaves out its end.
  variants: method
  check: check_uniform(self, from, to)
  cpu: uniform_kernel
  cuda: uniform_kernel
  derivative:
    self: zeros_alike(grad)

- func: normal_(Tensor(a!) self, float mean=0, float std=1, *, Generator? generator=None) -> Tensor(a!)
  doc: Fills the tensor with normally distributed numbers.
  variants: method
  check: check_normal(self, mean, std)
  cpu: normal_kernel
  cuda: normal_kernel
  derivative:
    self: zeros_alike(grad)

- func: log_normal_(Tensor(a!) self, float mean=1, float std=2, *, Generator? generator=None) -> Tensor(a!)
  doc: Fills the tensor with numbers whose logarithms are normally distributed.
  variants: method
  check: check_log_normal(self, mean, std)
  cpu: log_normal_kernel
  cuda: log_normal_kernel
  dtypes: floating
  derivative:
    self: zeros_alike(grad)

- func: exponential_(Tensor(a!) self, float lambd=1, *, Generator? generator=None) -> Tensor(a!)
  doc: Fills the tensor with exponentially distributed numbers of rate `lambd`.
  variants: method
  check: check_exponential(self, lambd)
  cpu: exponential_kernel
  cuda: exponential_kernel
  derivative:
    self: zeros_alike(grad)

- func: cauchy_(Tensor(a!) self, float median=0, float sigma=1, *, Generator? generator=None) -> Tensor(a!)
  doc: Fills the tensor with draws from a Cauchy distribution.
  variants: method
  check: check_cauchy(self, median, sigma)
  cpu: cauchy_kernel
  cuda: cauchy_kernel
  derivative:
    self: zeros_alike(grad)

- func: geometric_(Tensor(a!) self, float p, *, Generator? generator=None) -> Tensor(a!)
  doc: Fills the tensor with counts of the trials up to a first success, of probability `p`.
  variants: method
  check: check_geometric(self, p)
  cpu: geometric_kernel
  cuda: geometric_kernel
  dtypes: integer, floating
  derivative:
    self: zeros_alike(grad)

- func: bernoulli_.Tensor(Tensor(a!) self, Tensor p, *, Generator? generator=None) -> Tensor(a!)
  doc: Sets each element to 1 with probability `p`, and otherwise to 0.
  variants: method
  check: check_bernoulli_tensor(self, p)
  cpu: bernoulli_tensor_kernel
  cuda: bernoulli_tensor_kernel
  dtypes: bool, integer, floating
  derivative:
    self: zeros_alike(grad)
    p: zeros_alike(grad)

- func: bernoulli_.float(Tensor(a!) self, float p=0.5, *, Generator? generator=None) -> Tensor(a!)
  variants: method
  check: check_bernoulli(self, p)
  cpu: bernoulli_kernel
  cuda: bernoulli_kernel
  dtypes: bool, integer, floating
  derivative:
    self: zeros_alike(grad)

- func: bernoulli(Tensor self, *, Generator? generator=None) -> Tensor
  doc: For each probability, 1 with that chance and otherwise 0.
  variants: function, method, out
  primitive: bernoulli_(empty(self.sizes(), self.options()), self, generator)
  derivative:
    self: zeros_alike(grad)

- func: bernoulli.p(Tensor self, float p, *, Generator? generator=None) -> Tensor
  variants: function, method
  primitive: bernoulli_(empty(self.sizes(), self.options()), p, generator)
  derivative:
    self: zeros_alike(grad)

- func: random_.from(Tensor(a!) self, int from, int? to, *, Generator? generator=None) -> Tensor(a!)
  doc: Fills the tensor with integers drawn evenly from a range that leaves out its end.
  variants: method
  primitive: random_between
  derivative:
    self: zeros_alike(grad)

- func: random_.to(Tensor(a!) self, int to, *, Generator? generator=None) -> Tensor(a!)
  variants: method
  primitive: random_(self, 0, to, generator)
  derivative:
    self: zeros_alike(grad)

- func: random_(Tensor(a!) self, *, Generator? generator=None) -> Tensor(a!)
  variants: method
  primitive: random_whole_numbers
  derivative:
    self: zeros_alike(grad)

# Both ends are included. With is_wide, each number takes two draws.
- func: _random_integers_(Tensor(a!) self, int first, int last, bool is_wide, Generator? generator) -> Tensor(a!)
  variants: none
  cpu: random_integers_kernel
  cuda: random_integers_kernel
  dtypes: bool, integer, floating

- func: normal.Tensor_Tensor(Tensor mean, Tensor std, *, Generator? generator=None) -> Tensor
  doc: Normally distributed numbers with the given means and deviations.
  variants: function, out
  primitive: normal
  derivative:
    mean: zeros_alike(grad)
    std: zeros_alike(grad)

- func: normal.Tensor_float(Tensor mean, float std=1, *, Generator? generator=None) -> Tensor
  variants: function, out
  primitive: add_(normal_(empty(mean.sizes(), mean.options()), 0, std, generator), mean)
  derivative:
    mean: zeros_alike(grad)

- func: normal.float_Tensor(float mean, Tensor std, *, Generator? generator=None) -> Tensor
  variants: function, out
  primitive: normal
  derivative:
    std: zeros_alike(grad)

- func: normal.float_float(float mean, float std, SymInt[] size, *, Generator? generator=None, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None) -> Tensor
  variants: function, out
  primitive: normal_(empty(size, options), mean, std, generator)

- func: rand(SymInt[] size, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None) -> Tensor
  doc: Numbers drawn evenly from 0 up to 1.
  variants: function, out
  primitive: uniform_(empty(size, options))

- func: rand.generator(SymInt[] size, *, Generator? generator, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None) -> Tensor
  variants: function, out
  primitive: uniform_(empty(size, options), 0, 1, generator)

- func: rand_like(Tensor self, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None, MemoryFormat? memory_format=None) -> Tensor
  doc: Numbers drawn evenly from 0 up to 1, with the input's shape, dtype and device.
  primitive: uniform_(empty_like(self, options, memory_format))
  derivative: none

- func: rand_like.generator(Tensor self, *, Generator? generator, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None, MemoryFormat? memory_format=None) -> Tensor
  primitive: uniform_(empty_like(self, options, memory_format), 0, 1, generator)
  derivative: none

- func: randn(SymInt[] size, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None) -> Tensor
  doc: Standard normal numbers.
  variants: function, out
  primitive: normal_(empty(size, options))

- func: randn.generator(SymInt[] size, *, Generator? generator, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None) -> Tensor
  variants: function, out
  primitive: normal_(empty(size, options), 0, 1, generator)

- func: randn_like(Tensor self, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None, MemoryFormat? memory_format=None) -> Tensor
  doc: Standard normal numbers, with the input's shape, dtype and device.
  primitive: normal_(empty_like(self, options, memory_format))
  derivative: none

- func: randn_like.generator(Tensor self, *, Generator? generator, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None, MemoryFormat? memory_format=None) -> Tensor
  primitive: normal_(empty_like(self, options, memory_format), 0, 1, generator)
  derivative: none

- func: randint(SymInt high, SymInt[] size, *, ScalarType? dtype=long, Layout? layout=None, Device? device=None, bool? pin_memory=None) -> Tensor
  doc: Integers drawn evenly from `low` to `high` - 1.
  variants: function, out
  primitive: randint(0, high, size, nullptr, options)

- func: randint.generator(SymInt high, SymInt[] size, *, Generator? generator, ScalarType? dtype=long, Layout? layout=None, Device? device=None, bool? pin_memory=None) -> Tensor
  variants: function, out
  primitive: randint(0, high, size, generator, options)

- func: randint.low(SymInt low, SymInt high, SymInt[] size, *, ScalarType? dtype=long, Layout? layout=None, Device? device=None, bool? pin_memory=None) -> Tensor
  variants: function, out
  primitive: randint(low, high, size, nullptr, options)

- func: randint.low_generator(SymInt low, SymInt high, SymInt[] size, *, Generator? generator, ScalarType? dtype=long, Layout? layout=None, Device? device=None, bool? pin_memory=None) -> Tensor
  variants: function, out
  primitive: random_(empty(size, options.with_defaults(DType::Int64)), low, high, generator)

- func: randint_like(Tensor self, SymInt high, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None, MemoryFormat? memory_format=None) -> Tensor
  doc: Integers drawn evenly from `low` to `high` - 1, with the input's shape, dtype and device.
  primitive: random_(empty_like(self, options, memory_format), 0, high, nullptr)
  derivative: none

- func: randint_like.generator(Tensor self, SymInt high, *, Generator? generator, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None, MemoryFormat? memory_format=None) -> Tensor
  primitive: random_(empty_like(self, options, memory_format), 0, high, generator)
  derivative: none

- func: randint_like.Tensor(Tensor self, Tensor high, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None, MemoryFormat? memory_format=None) -> Tensor
  primitive: randint_like(self, high, nullptr, options, memory_format)
  derivative: none

- func: randint_like.Tensor_generator(Tensor self, Tensor high, *, Generator? generator, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None, MemoryFormat? memory_format=None) -> Tensor
  primitive: randint_like
  derivative: none

- func: randint_like.low_dtype(Tensor self, SymInt low, SymInt high, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None, MemoryFormat? memory_format=None) -> Tensor
  primitive: random_(empty_like(self, options, memory_format), low, high, nullptr)
  derivative: none

- func: randint_like.low_generator_dtype(Tensor self, SymInt low, SymInt high, *, Generator? generator, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None, MemoryFormat? memory_format=None) -> Tensor
  primitive: random_(empty_like(self, options, memory_format), low, high, generator)
  derivative: none

- func: randperm(SymInt n, *, ScalarType? dtype=long, Layout? layout=None, Device? device=None, bool? pin_memory=None) -> Tensor
  doc: The integers from 0 to `n` - 1 in a random order.
  variants: function, out
  primitive: randperm(n, nullptr, options)

- func: randperm.generator(SymInt n, *, Generator? generator, ScalarType? dtype=long, Layout? layout=None, Device? device=None, bool? pin_memory=None) -> Tensor
  variants: function, out
  shape: randperm_shape
  cpu: randperm_kernel
  cuda: randperm_kernel

- func: multinomial(Tensor self, SymInt num_samples, bool replacement=False, *, Generator? generator=None) -> Tensor
  doc: Indices drawn in proportion to the weights in each row.
  variants: function, method, out
  shape: multinomial_shape
  cpu: multinomial_kernel
  cuda: multinomial_kernel

- func: poisson(Tensor self, Generator? generator=None) -> Tensor
  doc: A count drawn from the Poisson distribution of each rate.
  shape: TensorSpec::like(self)
  cpu: poisson_kernel
  dtypes: floating
  derivative:
    self: zeros_alike(grad)

- func: binomial(Tensor count, Tensor prob, Generator? generator=None) -> Tensor
  doc: The number of successes in `count` trials of probability `prob`.
  shape: binomial_shape
  cpu: binomial_kernel
  dtypes: floating
  derivative: none

- func: _standard_gamma(Tensor self, Generator? generator=None) -> Tensor
  shape: TensorSpec::like(self)
  cpu: standard_gamma_kernel
  dtypes: floating
  derivative:
    self: grad * _standard_gamma_grad(self, result)

- func: _standard_gamma_grad(Tensor self, Tensor output) -> Tensor
  shape: standard_gamma_grad_shape
  cpu: standard_gamma_grad_kernel
  dtypes: floating

- func: _sample_dirichlet(Tensor self, Generator? generator=None) -> Tensor
  primitive: sample_dirichlet
  dtypes: floating
  derivative:
    self: _dirichlet_grad(result, self, sum(self, IntSpan{-1}, true)) * (grad - sum(result * grad, IntSpan{-1}, true))

- func: _dirichlet_grad(Tensor x, Tensor alpha, Tensor total) -> Tensor
  shape: dirichlet_grad_shape
  cpu: dirichlet_grad_kernel
  dtypes: floating

- func: dropout(Tensor input, float p, bool train) -> Tensor
  doc: In training, zeroes each element with probability `p`, and scales up the rest.
  composite: dropout

- func: dropout_(Tensor(a!) self, float p, bool train) -> Tensor(a!)
  doc: Does `dropout` in place.
  composite: dropout_

- func: feature_dropout(Tensor input, float p, bool train) -> Tensor
  doc: In training, zeroes each whole channel with probability `p`, and scales up the rest.
  composite: feature_dropout

- func: feature_dropout_(Tensor(a!) self, float p, bool train) -> Tensor(a!)
  doc: Does `feature_dropout` in place.
  composite: feature_dropout_

- func: alpha_dropout(Tensor input, float p, bool train) -> Tensor
  doc: A dropout that keeps the mean and variance of `selu`'s outputs.
  composite: alpha_dropout

- func: alpha_dropout_(Tensor(a!) self, float p, bool train) -> Tensor(a!)
  doc: Does `alpha_dropout` in place.
  composite: alpha_dropout_

- func: feature_alpha_dropout(Tensor input, float p, bool train) -> Tensor
  doc: An `alpha_dropout` of whole channels.
  composite: feature_alpha_dropout

- func: feature_alpha_dropout_(Tensor(a!) self, float p, bool train) -> Tensor(a!)
  doc: Does `feature_alpha_dropout` in place.
  composite: feature_alpha_dropout_

- func: native_dropout(Tensor input, float p, bool? train) -> (Tensor, Tensor)
  doc: Like `dropout`, and also returns the mask of what it kept.
  composite: native_dropout

- func: native_dropout_backward(Tensor grad_output, Tensor mask, float scale) -> Tensor
  variants: none
  composite: grad_output * mask * scale

- func: rrelu(Tensor self, Scalar lower=0.125, Scalar upper=0.3333333333333333, bool training=False, Generator? generator=None) -> Tensor
  doc: A `leaky_relu` whose slopes are drawn from `lower` to `upper` in training, and are otherwise their mean.
  variants: function, inplace
  composite: rrelu

# One where self is positive, and a draw from [lower, upper) elsewhere.
- func: _rrelu_slopes(Tensor self, float lower, float upper, Generator? generator) -> Tensor
  variants: none
  shape: TensorSpec::like(self)
  cpu: rrelu_slopes_kernel
  dtypes: floating
  derivative: none
