# Matrix products, and the contractions that are made of them.

- func: mm(Tensor self, Tensor mat2) -> Tensor
  doc: The product of two matrices.
  variants: function, method, out
  shape: mm_shape
  cpu: matmul_kernel
  cuda: matmul_kernel
  defers: true
  accepts: reversed, misaligned
  derivative:
    self: left_factor_gradient(grad, self.info(), mat2)
    mat2: right_factor_gradient(grad, self, mat2.info())

- func: addmm(Tensor self, Tensor mat1, Tensor mat2, *, Scalar beta=1, Scalar alpha=1) -> Tensor
  doc: A matrix product with a term added, beta * input + alpha * (mat1 @ mat2).
  variants: function, method, inplace, out
  shape: addmm_shape
  cpu: add_matmul_kernel
  cuda: add_matmul_kernel
  defers: true
  accepts: reversed, misaligned
  derivative:
    self: times_coefficient(grad, beta)
    mat1: times_coefficient(left_factor_gradient(grad, mat1.info(), mat2), alpha)
    mat2: times_coefficient(right_factor_gradient(grad, mat1, mat2.info()), alpha)

- func: bmm(Tensor self, Tensor mat2) -> Tensor
  doc: The products of two batches of matrices.
  variants: function, method, out
  shape: bmm_shape
  cpu: matmul_kernel
  cuda: matmul_kernel
  defers: true
  accepts: reversed, misaligned
  derivative:
    self: left_factor_gradient(grad, self.info(), mat2)
    mat2: right_factor_gradient(grad, self, mat2.info())

- func: baddbmm(Tensor self, Tensor batch1, Tensor batch2, *, Scalar beta=1, Scalar alpha=1) -> Tensor
  doc: Batched products with a term added, beta * input + alpha * (batch1 @ batch2).
  variants: function, method, inplace, out
  shape: baddbmm_shape
  cpu: add_matmul_kernel
  cuda: add_matmul_kernel
  defers: true
  accepts: reversed, misaligned
  derivative:
    self: times_coefficient(grad, beta)
    batch1: times_coefficient(left_factor_gradient(grad, batch1.info(), batch2), alpha)
    batch2: times_coefficient(right_factor_gradient(grad, batch1, batch2.info()), alpha)

- func: addbmm(Tensor self, Tensor batch1, Tensor batch2, *, Scalar beta=1, Scalar alpha=1) -> Tensor
  doc: Like `baddbmm`, with the products summed over the batch.
  variants: function, method, inplace, out
  composite: addbmm

- func: mv(Tensor self, Tensor vec) -> Tensor
  doc: The product of a matrix and a vector.
  variants: function, method, out
  shape: mv_shape
  cpu: matmul_kernel
  cuda: matmul_kernel
  accepts: reversed, misaligned
  derivative:
    self: left_factor_gradient(grad, self.info(), vec)
    vec: right_factor_gradient(grad, self, vec.info())

- func: addmv(Tensor self, Tensor mat, Tensor vec, *, Scalar beta=1, Scalar alpha=1) -> Tensor
  doc: A matrix-vector product with a term added, beta * input + alpha * (mat @ vec).
  variants: function, method, inplace, out
  shape: addmv_shape
  cpu: add_matmul_kernel
  cuda: add_matmul_kernel
  accepts: reversed, misaligned
  derivative:
    self: times_coefficient(grad, beta)
    mat: times_coefficient(left_factor_gradient(grad, mat.info(), vec), alpha)
    vec: times_coefficient(right_factor_gradient(grad, mat, vec.info()), alpha)

- func: dot(Tensor self, Tensor tensor) -> Tensor
  doc: The dot product of two vectors.
  variants: function, method, out
  shape: dot_shape
  cpu: matmul_kernel
  cuda: matmul_kernel
  accepts: reversed, misaligned
  derivative:
    self: grad * conj(tensor)
    tensor: grad * conj(self)

- func: vdot(Tensor self, Tensor other) -> Tensor
  doc: The dot product of two vectors, with the first conjugated.
  variants: function, method, out
  composite: dot(conj(self), other)

- func: matmul(Tensor self, Tensor other) -> Tensor
  doc: The product `@` of vectors, matrices or broadcast batches of them.
  variants: function, method, out
  aliases: linalg_matmul
  composite: matmul

# The ranks that have no operator of their own. Batches are broadcast and folded where they lie, without a copy.
- func: _matmul(Tensor self, Tensor other) -> Tensor
  variants: none
  shape: matmul_shape
  cpu: matmul_kernel
  cuda: matmul_kernel
  defers: true
  accepts: reversed, misaligned
  node: UnsafeViewBackward0
  derivative:
    self: left_factor_gradient(grad, self.info(), other)
    other: right_factor_gradient(grad, self, other.info())

- func: linear(Tensor input, Tensor weight, Tensor? bias=None) -> Tensor
  doc: The affine map input @ weight.T + bias.
  variants: function, out
  python_module: nn
  composite: linear

# A layer as one call and one backward node, with no views around it. The weight is a matrix and the bias a vector.
- func: _linear(Tensor input, Tensor weight, Tensor? bias) -> Tensor
  variants: none
  shape: linear_shape
  cpu: linear_kernel
  cuda: linear_kernel
  defers: true
  accepts: reversed, misaligned
  node: >
    input.dim() == 2 ? (bias.defined() ? "AddmmBackward0" : "MmBackward0")
                     : (bias.defined() ? "ViewBackward0" : "UnsafeViewBackward0")
  derivative:
    input: matmul(grad, conj(weight))
    weight: linear_weight_gradient(grad, input, weight.info())
    bias: grad

- func: bilinear(Tensor input1, Tensor input2, Tensor weight, Tensor? bias=None) -> Tensor
  doc: The form input1 @ weight[k] @ input2 + bias[k], for each output feature k.
  composite: bilinear
  widen: true

- func: outer(Tensor self, Tensor vec2) -> Tensor
  doc: The product of each element of one vector with each of another, as a matrix.
  variants: function, method, out
  aliases: ger
  composite: outer

- func: addr(Tensor self, Tensor vec1, Tensor vec2, *, Scalar beta=1, Scalar alpha=1) -> Tensor
  doc: An outer product with a term added, beta * input + alpha * outer(vec1, vec2).
  variants: function, method, inplace, out
  primitive: addr
  derivative:
    self: times_coefficient(grad, beta)
    vec1: times_coefficient(mv(grad, to(conj(vec2), grad.dtype())), alpha)
    vec2: times_coefficient(mv(t(grad), to(conj(vec1), grad.dtype())), alpha)

- func: inner(Tensor self, Tensor other) -> Tensor
  doc: Sums the products over the last dimension of both operands.
  variants: function, method, out
  composite: inner

- func: kron(Tensor self, Tensor other) -> Tensor
  doc: The Kronecker product, in which each element scales a copy of `other`.
  variants: function, method, out
  composite: kron

- func: tensordot(Tensor self, Tensor other, int[] dims_self, int[] dims_other) -> Tensor
  doc: Sums the products over the given pairs of dimensions.
  variants: function, out
  composite: tensordot

- func: einsum(str equation, Tensor[] tensors, *, int[]? path=None) -> Tensor
  doc: Sums products as an equation such as "ij,jk->ik" says.
  composite: einsum
