// Decides what is deferred, and runs it when it is needed.
#include "rush/graph/deferred/recorder.h"

#include <pthread.h>

#include <algorithm>
#include <mutex>
#include <string_view>
#include <thread>

#include "rush/api/copies.h"
#include "rush/core/deferred_storage.h"
#include "rush/core/storage_slices.h"
#include "rush/cpu/prepacked.h"
#include "rush/dispatch/call.h"
#include "rush/graph/deferred/known_operators.h"
#include "rush/graph/deferred/packed_weights.h"
#include "rush/graph/deferred/plan.h"
#include "rush/ops/gpu_executor.h"
#include "rush/ops/structured.h"

namespace rush::deferred {
namespace {

constexpr int64_t kMostSteps = 2048;
constexpr int64_t kMostInputBytes = int64_t{256} << 20;  // A recording keeps its inputs alive.
constexpr size_t kMostPlans = 128;
constexpr int kMostSmallStepsInARow = 6;
constexpr int64_t kTrainingFactor = 4;

constinit std::atomic<int64_t> fewest_elements = 16384;
constinit thread_local std::string* descriptions = nullptr;

class PlanCache {
 public:
  Plan& find(const Recording& recording) {
    const std::vector<int64_t>& words = recording.words;
    const size_t hash =
        std::hash<std::string_view>()({reinterpret_cast<const char*>(words.data()), words.size() * sizeof(int64_t)});
    auto found = entries_.find(hash);
    if (found == entries_.end() || found->second.words != words) {
      if (entries_.size() >= kMostPlans) {
        entries_.erase(std::ranges::min_element(entries_, {}, [](const auto& entry) { return entry.second.last_use; }));
      }
      found = entries_.insert_or_assign(hash, Entry{words, Plan(recording.decode())}).first;
    }
    found->second.last_use = ++uses_;
    return found->second.plan;
  }

  void clear() { entries_.clear(); }

 private:
  struct Entry {
    std::vector<int64_t> words;
    Plan plan;
    uint64_t last_use = 0;
  };

  std::unordered_map<size_t, Entry> entries_;
  uint64_t uses_ = 0;
};

bool is_pending(const Tensor& tensor) { return DeferredStorage::awaits_write(*tensor.storage()); }

uint32_t input_arguments(const Operator& op) {
  return op.variant == Variant::Out ? op.tensor_arguments & ~op.versioned_arguments : op.tensor_arguments;
}

bool has_plain_arguments(const Operator& op, const Value* arguments) {
  for (int64_t i = 0; i < op.arguments.size(); ++i) {
    if (!Recording::can_hold(op.arguments[i].type)) return false;
    if (!arguments[i].is_number()) continue;
    // Kernels refuse a number that is out of range, which must happen in the call.
    if (arguments[i].number().is_complex() || !arguments[i].number().fits(DType::Float32)) return false;
  }
  return true;
}

/// One thread records at a time, but any may need the results, and then runs the recording itself.
class ThreadRecorder final : public Recorder {
 public:
  bool record_formula(const Operator& op, const ElementwisePlan& plan, const Value* arguments,
                      const Tensor& out) override {
    if (!continues_recording(op, arguments) && !starts_recording(op, arguments, out)) return false;
    // Integer formulas may raise, which must happen in the call.
    if (plan.compute != DType::Float32 && plan.compute != DType::Float64) return false;
    // A plan passes a wrapped number as a number, which is refused if it does not fit.
    bool fits = true;
    for_each_tensor(input_arguments(op), arguments, [&](const Tensor& operand) {
      fits &= !operand.is_wrapped_number() || Scalar::load(operand.data(), operand.dtype()).fits(plan.common);
    });
    return fits && record(op, arguments, {&out, &out + 1}, [&] { recording_.add_formula(op, plan, arguments, out); });
  }

  bool record_copy(const Tensor& target, const Tensor& source) override {
    // Alone it gains nothing, but a conversion may start a chain, and a CUDA graph can hold any copy.
    const bool starts = !target.device().is_cpu() || (target.dtype() != source.dtype() && is_large(target));
    if (!continues_with(source) && !continues_with(target) && !starts) return false;
    if (target.numel() == 0 || target.device() != source.device() || may_overlap(target, source)) return false;
    return record({&source, &source + 1}, {&target, &target + 1}, 0, [&] { recording_.add_copy(target, source); });
  }

  bool record_kernel(const Operator& op, Fill fill, const Value* arguments, TensorSpan outputs) override {
    if (try_kernel(op, fill, arguments, outputs)) return true;
    // A kernel might first touch a tensor from a thread of the pool, where nothing can be flushed.
    if (!is_empty_) for_each_tensor(op.tensor_arguments, arguments, [](const Tensor& x) { x.storage()->read(); });
    return false;
  }

  void flush() override {
    if (!is_empty_) flush_if([] { return true; });
  }

  void flush_if_using(const StorageImpl& storage) {
    if (!is_empty_) flush_if([&] { return recording_.uses(storage); });
  }

  void clear_plans() {
    const std::unique_lock held = lock();
    plans_.clear();
  }

  Phase phase = Phase::Forward;
  std::atomic<bool> is_lent = false;

 private:
  /// On a GPU, any launch costs more than recording it.
  static bool is_large(const Tensor& tensor, int64_t factor = 1) {
    return !tensor.device().is_cpu() || tensor.numel() / factor >= fewest_elements.load(std::memory_order_relaxed);
  }

  /// A few small steps between large ones are worth recording, to keep those together. A long run of them is not.
  bool continues_with(const Tensor& input) const {
    return is_pending(input) && (small_steps_in_a_row_ < kMostSmallStepsInARow || is_large(input));
  }

  bool continues_recording(const Operator& op, const Value* arguments) const {
    if (is_empty_) return false;
    bool found = false;
    for_each_tensor(input_arguments(op), arguments, [&](const Tensor& input) { found |= continues_with(input); });
    return found;
  }

  /// With gradients, results are mostly saved, so fusing them spares little until they outgrow the cache.
  bool starts_recording(const Operator& op, const Value* arguments, const Tensor& out) const {
    return is_large(out) && (is_large(out, kTrainingFactor) || !involves_gradients(op, arguments));
  }

  /// Only products and convolutions start one, since other kernels gain nothing by waiting.
  bool starts_with_kernel(const Operator& op, const Value* arguments, const Tensor& out) const {
    if (!out.device().is_cpu()) return true;  // Except to be replayed in a CUDA graph.
    bool has_large_tensor = is_large(out);
    for_each_tensor(op.tensor_arguments, arguments, [&](const Tensor& x) { has_large_tensor |= is_large(x); });
    if (!has_large_tensor) return false;
    const std::optional<Factors> factors = factors_of(op);
    if (!factors && &op != known_operators().convolution) return false;
    if (starts_recording(op, arguments, out)) return true;
    if (involves_gradients(op, arguments)) return false;
    return !factors || pays_to_pack(*factors, arguments[factors->right].tensor(), out);
  }

  bool try_kernel(const Operator& op, Fill fill, const Value* arguments, TensorSpan outputs) {
    if (!op.structured->defers) return false;
    const Tensor& out = first_defined(outputs);
    if (!continues_recording(op, arguments) && !starts_with_kernel(op, arguments, out)) return false;
    constexpr int kTraining = 5;
    // A GPU runs copies of the operators, which share their schemas.
    const bool only_reads = op.schema == known_operators().batch_norm->schema && !arguments[kTraining].get<bool>();
    if (!out.is_floating_point() || (!only_reads && (op.written_arguments & ~op.versioned_arguments) != 0))
      return false;

    const bool is_inference = !involves_gradients(op, arguments);
    const bool is_convolution = &op == known_operators().convolution;
    // An image often comes straight from NumPy, and copying it costs little beside convolving it.
    EditedArguments edited(op, arguments);
    if (is_convolution && is_inference && !is_private(*arguments[kInput].tensor().storage()) &&
        is_private(*arguments[kWeight].tensor().storage())) {
      edited.replace(kInput, 0, clone(arguments[kInput].tensor()));
    }
    return record(op, edited.values(), outputs,
                  [&] { recording_.add_kernel(op, fill, edited.values(), outputs, is_inference); });
  }

  static bool pays_to_pack(const Factors& factors, const Tensor& weight, const Tensor& out) {
    if (weight.dim() != 2 || !is_large(weight)) return false;
    const int64_t columns = weight.size(factors.is_right_transposed ? 0 : 1);
    return cpu::PackedMatrix::pays(out.numel() / columns, columns, weight.numel() / columns, weight.dtype());
  }

  bool involves_gradients(const Operator& op, const Value* arguments) const {
    bool requires_grad = false;
    for_each_tensor(op.tensor_arguments, arguments, [&](const Tensor& x) { requires_grad |= x.requires_grad(); });
    return phase == Phase::Backward || (requires_grad && thread_state.grad_enabled);
  }

  bool record(const Operator& op, const Value* arguments, TensorSpan outputs, FunctionRef<void()> add) {
    if (!has_plain_arguments(op, arguments)) return false;
    SmallVector<Tensor, 8> inputs;
    for_each_tensor(input_arguments(op), arguments, [&](const Tensor& input) { inputs.push_back(input); });
    // A safetensors file may leave its weights at any address.
    return record(inputs, outputs, factors_of(op) && outputs[0].device().is_cpu() ? keys::kMisaligned : 0, add);
  }

  bool record(TensorSpan inputs, TensorSpan outputs, KeySet accepted, FunctionRef<void()> add) {
    const Device device = first_defined(outputs).device();
    if (!device.is_cpu() && (device.is_meta() || gpu_executor == nullptr)) return false;
    void* stream = device.is_cpu() ? nullptr : GpuExecutor::get().current_stream(device);
    flush_if([&] {
      return recording_.device != device || recording_.stream != stream || recording_.step_count >= kMostSteps ||
             recording_.input_bytes >= kMostInputBytes;
    });
    const std::unique_lock held = lock();
    if (!std::ranges::all_of(inputs, [&](const Tensor& input) { return can_defer(input, false, accepted); }))
      return false;
    if (!std::ranges::all_of(outputs, [&](const Tensor& output) { return can_defer(output, true, 0); })) return false;
    if (is_empty_.exchange(false)) small_steps_in_a_row_ = 0;
    small_steps_in_a_row_ = is_large(first_defined(outputs)) ? 0 : small_steps_in_a_row_ + 1;
    recording_.stream = stream;
    add();
    return true;
  }

  bool can_defer(const Tensor& tensor, bool is_output, KeySet accepted) const {
    if (!tensor.defined()) return true;
    StorageImpl& storage = *tensor.storage();
    const bool is_ordinary = is_integer_or_bool(tensor.dtype()) || kFloatingTypes.contains(tensor.dtype());
    if (!is_private(storage) || !is_ordinary ||
        (tensor.keys() & ~accepted & (keys::kUnresolved | keys::kPython)) != 0) {
      return false;
    }
    if (tensor.numel() > 0 && tensor.layout().extent().end * tensor.itemsize() > storage.nbytes()) return false;
    // Another thread's recording is waited for by the storage's accessors.
    const int others = DeferredStorage::recordings(storage) - (recording_.uses(storage) ? 1 : 0);
    return others == 0 || (!is_output && !is_pending(tensor));
  }

  /// Waits without the host's lock, which the thread that has this one may need.
  std::unique_lock<std::mutex> lock() {
    std::unique_lock held(mutex_, std::try_to_lock);
    if (!held) {
      check(running_thread_ != std::this_thread::get_id(), "A tensor was used while it was being computed");
      const LongComputation waiting;
      held.lock();
    }
    return held;
  }

  void flush_if(FunctionRef<bool()> is_due) {
    std::vector<Slot> finished;  // Dropping these may run the host's code, so it comes after the lock.
    const std::unique_lock held = lock();
    if (is_empty_ || !is_due()) return;
    const ScopedValue<ThreadState> plain(
        thread_state, {.grad_enabled = false, .suppressed = keys::kAboveKernels | keys::kOuterLayers | keys::kPython});
    running_thread_ = std::this_thread::get_id();
    const auto finish = [&] {
      finished = recording_.clear();
      running_thread_ = std::thread::id();
      is_empty_ = true;
    };
    try {
      recording_.close();
      const auto run = [&] {
        Plan& plan = plans_.find(recording_);
        if (descriptions != nullptr) *descriptions += plan.description;
        plan.run(recording_);
      };
      recording_.device.is_cpu() ? run() : GpuExecutor::get().run_on(recording_.device, recording_.stream, run);
    } catch (const std::exception&) {
      for (const Slot& slot : recording_.slots) {
        if (slot.is_new) DeferredStorage::abandon(*slot.storage);
      }
      finish();
      throw;
    }
    finish();
  }

  std::mutex mutex_;
  std::atomic<bool> is_empty_ = true;
  std::atomic<std::thread::id> running_thread_;
  int small_steps_in_a_row_ = 0;
  Recording recording_;
  PlanCache plans_;
};

/// Recorders are lent to threads and never freed, so a server that starts a thread for each request keeps its plans.
class Recorders {
 public:
  static Recorders& get() {
    static Recorders& recorders = *new Recorders;
    return recorders;
  }

  static ThreadRecorder& borrow() {
    if (last_ == nullptr || last_->is_lent.exchange(true, std::memory_order_acquire)) last_ = &get().find_idle();
    own_ = last_;
    return *own_;
  }

  static void give_back() { std::exchange(own_, nullptr)->is_lent.store(false, std::memory_order_release); }

  static ThreadRecorder* own() { return own_; }

  std::vector<ThreadRecorder*> all() {
    const std::lock_guard held(mutex_);
    return all_;
  }

 private:
  Recorders() {
    DeferredStorage::settle = settle;
    const auto in_child = [] {
      std::erase_if(get().all_, [](const ThreadRecorder* recorder) { return recorder->is_lent && recorder != own_; });
      get().mutex_.unlock();
    };
    pthread_atfork([] { get().mutex_.lock(); }, [] { get().mutex_.unlock(); }, in_child);
  }

  ThreadRecorder& find_idle() {
    const std::lock_guard held(mutex_);
    for (size_t i = 0;; ++i) {
      if (i == all_.size()) all_.push_back(new ThreadRecorder);
      if (!all_[i]->is_lent.exchange(true, std::memory_order_acquire)) return *all_[i];
    }
  }

  static void settle(const StorageImpl& storage, bool for_writing) {
    if (own_ != nullptr) own_->flush_if_using(storage);
    if (for_writing ? DeferredStorage::recordings(storage) == 0 : !DeferredStorage::awaits_write(storage)) return;
    for (ThreadRecorder* recorder : get().all()) recorder->flush_if_using(storage);
    check(!DeferredStorage::awaits_write(storage), "A tensor was used while another thread was computing it");
  }

  static constinit inline thread_local ThreadRecorder* own_ = nullptr;
  static constinit inline thread_local ThreadRecorder* last_ = nullptr;
  std::mutex mutex_;
  std::vector<ThreadRecorder*> all_;
};

void run_recording(ThreadRecorder& recorder, Phase phase, FunctionRef<void()> body) {
  const ScopedValue<Recorder*> recording(thread_state.recorder, &recorder);
  // What backward computes again, for a checkpoint, is no inference either.
  const ScopedValue<Phase> in_phase(recorder.phase, std::max(phase, recorder.phase));
  body();
}

void run_region(Phase phase, FunctionRef<void()> body) {
  if (ThreadRecorder* outer = Recorders::own()) return run_recording(*outer, phase, body);
  struct Loan {
    ~Loan() { Recorders::give_back(); }
    ThreadRecorder& recorder = Recorders::borrow();
  } const loan;
  try {
    run_recording(loan.recorder, phase, body);
  } catch (const std::exception&) {
    loan.recorder.flush();
    throw;
  }
  loan.recorder.flush();
}

[[maybe_unused]] const bool is_installed = (run_deferred = run_region) != nullptr;

}  // namespace

int64_t set_fewest_elements(int64_t count) { return fewest_elements.exchange(count); }

std::string describe_plans(FunctionRef<void()> body) {
  std::string text;
  const ScopedValue<std::string*> describing(descriptions, &text);
  body();
  return text;
}

void clear_caches() {
  for (ThreadRecorder* recorder : Recorders::get().all()) recorder->clear_plans();
  clear_packed_weights();
}

}  // namespace rush::deferred
