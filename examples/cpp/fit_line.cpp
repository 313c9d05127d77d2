// Fits a line to noisy points by gradient descent, with no Python.
#include <rush/rush.h>

#include <cstdio>

int main() {
  using namespace rush;
  default_generator().manual_seed(0);
  const Tensor x = linspace(-1, 1, 256);
  const Tensor y = 3 * x - 2 + 0.01 * randn({256});

  const Tensor slope = set_requires_grad(zeros({1}));
  const Tensor intercept = set_requires_grad(zeros({1}));
  for (int step = 0; step < 200; ++step) {
    backward({mse_loss(slope * x + intercept, y)});
    const NoGrad no_grad;
    for (const Tensor& parameter : {slope, intercept}) {
      sub_(parameter, grad_of(parameter), 0.3);
      set_grad(parameter, {});
    }
  }
  std::printf("y = %.2f x %+.2f\n", item(slope).to_double(), item(intercept).to_double());
}
