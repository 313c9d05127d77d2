// Runs a model that torch.jit.save wrote, from several threads at once and with no Python.
//
//   run_model MODEL SIZE...
//
// The model must take one float tensor, whose sizes are given, and return a tensor.
#include <rush/rush.h>

#include <cstdio>
#include <future>
#include <string>
#include <vector>

int main(int argc, char** argv) try {
  using namespace rush;
  check(argc >= 3, "usage: run_model MODEL SIZE...");
  const Model model = Model::load(argv[1]);
  Dims sizes;
  for (int i = 2; i < argc; ++i) sizes.push_back(std::stoll(argv[i]));
  const Tensor input = view(arange(1, checked_numel(sizes) + 1, DType::Float32), sizes);

  const Tensor output = model.forward(input).tensor();
  std::printf("output of sizes %s:", format("{}", output.sizes()).c_str());
  for (const Tensor& element : unbind(slice(flatten(output), 0, 0, 8))) std::printf(" %g", item(element).to_double());

  // The threads share the model and its weights. Each has an input of its own.
  constexpr int kThreads = 4;
  constexpr int kCalls = 20;
  std::vector<std::future<bool>> workers;
  for (int thread = 0; thread < kThreads; ++thread) {
    const Tensor own_input = input + thread;
    workers.push_back(std::async(std::launch::async, [&model, own_input, alone = model.forward(own_input).tensor()] {
      bool agrees = true;
      for (int call = 0; call < kCalls; ++call) agrees &= equal(model.forward(own_input).tensor(), alone);
      return agrees;
    }));
  }
  for (auto& worker : workers) check(worker.get(), "a thread got another answer than the same call gave alone");
  std::printf("\n%d threads agree\n", kThreads);
} catch (const std::exception& error) {
  std::fprintf(stderr, "run_model: %s\n", error.what());
  return 1;
}
