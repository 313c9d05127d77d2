# Discrete Fourier transforms. Everything is made of three primitives, whose `normalization` divides by the number of
# points to the power of 0, 1/2 or 1.

- func: _fft_c2c(Tensor self, SymInt[] dim, int normalization, bool forward) -> Tensor
  variants: none
  check: check_fft_c2c
  python: _fft_kernels.complex_to_complex
  derivative:
    self: _fft_c2c(grad, dim, normalization, !forward)

- func: _fft_r2c(Tensor self, int[] dim, int normalization, bool onesided) -> Tensor
  variants: none
  check: check_fft_r2c
  python: _fft_kernels.real_to_complex
  derivative:
    self: real(_fft_c2c(resize_signal(grad, dim.back(), self.size(dim.back())), dim, normalization, false))

- func: _fft_c2r(Tensor self, int[] dim, int normalization, SymInt last_dim_size) -> Tensor
  variants: none
  check: check_fft_c2r
  python: _fft_kernels.complex_to_real
  derivative:
    self: resize_signal(fft_c2r_backward(grad, dim, normalization), dim.back(), self.size(dim.back()))

- func: fft_fft(Tensor self, SymInt? n=None, int dim=-1, str? norm=None) -> Tensor
  doc: The discrete Fourier transform along one dimension.
  variants: function, out
  python_module: fft
  composite: impl::fourier_1d(impl::kFft, self, n, dim, norm)

- func: fft_fft2(Tensor self, SymInt[1]? s=None, int[1] dim=[-2, -1], str? norm=None) -> Tensor
  doc: The discrete Fourier transform over two dimensions.
  variants: function, out
  python_module: fft
  composite: impl::fourier(impl::kFft, self, s, dim, norm)

- func: fft_fftn(Tensor self, SymInt[1]? s=None, int[1]? dim=None, str? norm=None) -> Tensor
  doc: The discrete Fourier transform over several dimensions.
  variants: function, out
  python_module: fft
  composite: impl::fourier(impl::kFft, self, s, dim, norm)

- func: fft_ifft(Tensor self, SymInt? n=None, int dim=-1, str? norm=None) -> Tensor
  doc: The inverse discrete Fourier transform along one dimension.
  variants: function, out
  python_module: fft
  composite: impl::fourier_1d(impl::kIfft, self, n, dim, norm)

- func: fft_ifft2(Tensor self, SymInt[1]? s=None, int[1] dim=[-2, -1], str? norm=None) -> Tensor
  doc: The inverse discrete Fourier transform over two dimensions.
  variants: function, out
  python_module: fft
  composite: impl::fourier(impl::kIfft, self, s, dim, norm)

- func: fft_ifftn(Tensor self, SymInt[1]? s=None, int[1]? dim=None, str? norm=None) -> Tensor
  doc: The inverse discrete Fourier transform over several dimensions.
  variants: function, out
  python_module: fft
  composite: impl::fourier(impl::kIfft, self, s, dim, norm)

- func: fft_rfft(Tensor self, SymInt? n=None, int dim=-1, str? norm=None) -> Tensor
  doc: The non-negative frequencies of a real signal, along one dimension.
  variants: function, out
  python_module: fft
  composite: impl::fourier_1d(impl::kRfft, self, n, dim, norm)

- func: fft_rfft2(Tensor self, SymInt[1]? s=None, int[1] dim=[-2, -1], str? norm=None) -> Tensor
  doc: The non-negative frequencies of a real signal, over two dimensions.
  variants: function, out
  python_module: fft
  composite: impl::fourier(impl::kRfft, self, s, dim, norm)

- func: fft_rfftn(Tensor self, SymInt[1]? s=None, int[1]? dim=None, str? norm=None) -> Tensor
  doc: The non-negative frequencies of a real signal, over several dimensions.
  variants: function, out
  python_module: fft
  composite: impl::fourier(impl::kRfft, self, s, dim, norm)

- func: fft_irfft(Tensor self, SymInt? n=None, int dim=-1, str? norm=None) -> Tensor
  doc: The real signal that has these non-negative frequencies, along one dimension.
  variants: function, out
  python_module: fft
  composite: impl::fourier_1d(impl::kIrfft, self, n, dim, norm)

- func: fft_irfft2(Tensor self, SymInt[1]? s=None, int[1] dim=[-2, -1], str? norm=None) -> Tensor
  doc: The real signal that has these non-negative frequencies, over two dimensions.
  variants: function, out
  python_module: fft
  composite: impl::fourier(impl::kIrfft, self, s, dim, norm)

- func: fft_irfftn(Tensor self, SymInt[1]? s=None, int[1]? dim=None, str? norm=None) -> Tensor
  doc: The real signal that has these non-negative frequencies, over several dimensions.
  variants: function, out
  python_module: fft
  composite: impl::fourier(impl::kIrfft, self, s, dim, norm)

- func: fft_hfft(Tensor self, SymInt? n=None, int dim=-1, str? norm=None) -> Tensor
  doc: The real spectrum of a Hermitian signal, from half of it, along one dimension.
  variants: function, out
  python_module: fft
  composite: impl::fourier_1d(impl::kHfft, self, n, dim, norm)

- func: fft_hfft2(Tensor self, SymInt[1]? s=None, int[1] dim=[-2, -1], str? norm=None) -> Tensor
  doc: The real spectrum of a Hermitian signal, from half of it, over two dimensions.
  variants: function, out
  python_module: fft
  composite: impl::fourier(impl::kHfft, self, s, dim, norm)

- func: fft_hfftn(Tensor self, SymInt[1]? s=None, int[1]? dim=None, str? norm=None) -> Tensor
  doc: The real spectrum of a Hermitian signal, from half of it, over several dimensions.
  variants: function, out
  python_module: fft
  composite: impl::fourier(impl::kHfft, self, s, dim, norm)

- func: fft_ihfft(Tensor self, SymInt? n=None, int dim=-1, str? norm=None) -> Tensor
  doc: Half of the Hermitian signal that has this real spectrum, along one dimension.
  variants: function, out
  python_module: fft
  composite: impl::fourier_1d(impl::kIhfft, self, n, dim, norm)

- func: fft_ihfft2(Tensor self, SymInt[1]? s=None, int[1] dim=[-2, -1], str? norm=None) -> Tensor
  doc: Half of the Hermitian signal that has this real spectrum, over two dimensions.
  variants: function, out
  python_module: fft
  composite: impl::fourier(impl::kIhfft, self, s, dim, norm)

- func: fft_ihfftn(Tensor self, SymInt[1]? s=None, int[1]? dim=None, str? norm=None) -> Tensor
  doc: Half of the Hermitian signal that has this real spectrum, over several dimensions.
  variants: function, out
  python_module: fft
  composite: impl::fourier(impl::kIhfft, self, s, dim, norm)

- func: fft_fftfreq(int n, float d=1.0, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None) -> Tensor
  doc: The frequency of each result of `fft`, for `n` samples that are `d` apart.
  variants: function, out
  python_module: fft
  composite: fftfreq

- func: fft_rfftfreq(int n, float d=1.0, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None) -> Tensor
  doc: The frequency of each result of `rfft`, for `n` samples that are `d` apart.
  variants: function, out
  python_module: fft
  composite: rfftfreq

- func: fft_fftshift(Tensor self, int[1]? dim=None) -> Tensor
  doc: Moves the zero frequency to the middle.
  python_module: fft
  composite: fftshift

- func: fft_ifftshift(Tensor self, int[1]? dim=None) -> Tensor
  doc: Moves the zero frequency from the middle back to the start.
  python_module: fft
  composite: ifftshift

- func: stft.center(Tensor self, int n_fft, int? hop_length=None, int? win_length=None, Tensor? window=None, bool center=True, str pad_mode="reflect", bool normalized=False, bool? onesided=None, bool? return_complex=None, bool? align_to_window=None) -> Tensor
  doc: The Fourier transforms of overlapping, windowed frames of a signal.
  variants: function, method
  composite: centered_stft

- func: stft(Tensor self, int n_fft, int? hop_length=None, int? win_length=None, Tensor? window=None, bool normalized=False, bool? onesided=None, bool? return_complex=None, bool? align_to_window=None) -> Tensor
  variants: none
  composite: stft

- func: istft(Tensor self, int n_fft, int? hop_length=None, int? win_length=None, Tensor? window=None, bool center=True, bool normalized=False, bool? onesided=None, int? length=None, bool return_complex=False) -> Tensor
  doc: The signal whose `stft` is nearest to the input.
  variants: function, method
  composite: istft
