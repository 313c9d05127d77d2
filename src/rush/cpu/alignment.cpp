#include "rush/impl/alignment.h"

#include <algorithm>
#include <cmath>

#include "rush/api/copies.h"
#include "rush/api/unary.h"
#include "rush/core/dtype_switch.h"
#include "rush/cpu/parallel.h"

// An alignment walks through a blank, the first label, a blank and so on, taking one state for each frame.
// It may skip a blank between two different labels. See Graves and others (2006).

namespace rush::cpu {
namespace {

template <class T>
constexpr T kImpossible = -INFINITY;

template <class T>
T log_sum(T a, T b, T c) {
  if (b > a) std::swap(a, b);
  if (c > a) std::swap(a, c);
  if (a == kImpossible<T>) return a + b + c;  // Which keeps a NaN.
  return a + std::log(1 + std::exp(b - a) + (c == kImpossible<T> ? 0 : std::exp(c - a)));
}

/// The class of each state, for each sequence of the batch.
class States {
 public:
  States(const Tensor& targets, IntSpan lengths, int64_t blank, int64_t classes) {
    const Tensor labels = to(targets, DType::Int64);
    const int64_t* row = labels.data<int64_t>();
    for (const int64_t length : lengths) {
      classes_.push_back(blank);
      for (const int64_t label : IntSpan(row, row + length)) {
        check(label >= 0 && label < classes, "ctc_loss: the target {} is out of range for {} classes", label, classes);
        classes_.append({label, blank});
      }
      starts_.push_back(classes_.size());
      row += targets.dim() == 1 ? length : targets.size(1);
    }
  }

  IntSpan of(int64_t sequence) const {
    return {classes_.data() + starts_[sequence], classes_.data() + starts_[sequence + 1]};
  }

 private:
  Dims classes_;
  Dims starts_{0};
};

/// The log-probability of getting to `state` from a frame whose states have `known`. The direction is 1 or -1.
template <class T>
T arrive(const T* known, IntSpan states, int64_t state, int direction) {
  const auto exists = [&](int64_t other) { return other >= 0 && other < states.size(); };
  const int64_t near = state - direction;
  const int64_t far = near - direction;
  return log_sum(known[state], exists(near) ? known[near] : kImpossible<T>,
                 exists(far) && states[far] != states[state] ? known[far] : kImpossible<T>);
}

/// Fills one sequence's table of the log-probabilities of being in each state at each frame, and returns the loss.
template <class T>
T walk_forward(const T* log_probs, int64_t frame_stride, int64_t frames, IntSpan states, T* table, int64_t width) {
  const int64_t count = states.size();
  if (frames == 0) return count == 1 ? 0 : INFINITY;
  for (int64_t state = 0; state < std::min<int64_t>(count, 2); ++state) table[state] = log_probs[states[state]];
  for (int64_t frame = 1; frame < frames; ++frame, table += width) {
    for (int64_t state = 0; state < count; ++state) {
      table[width + state] = arrive(table, states, state, 1) + log_probs[frame * frame_stride + states[state]];
    }
  }
  return -log_sum(table[count - 1], count > 1 ? table[count - 2] : kImpossible<T>, kImpossible<T>);
}

/// Subtracts from `gradient` the share of the alignments that emit each class at each frame.
template <class T>
void walk_backward(const T* log_probs, T* gradient, int64_t frame_stride, int64_t frames, IntSpan states,
                   const T* table, int64_t width, T loss) {
  const int64_t count = states.size();
  const Scratch<T> later(count);
  for (int64_t frame = frames - 1; frame >= 0; --frame) {
    for (int64_t state = 0; state < count; ++state) {
      const T ending = state >= count - 2 ? 0 : kImpossible<T>;
      const T rest = frame == frames - 1 ? ending : arrive(later.data(), states, state, -1);
      const int64_t place = frame * frame_stride + states[state];
      gradient[place] -= std::exp(table[frame * width + state] + rest + loss);
      later[state] = rest + log_probs[place];
    }
  }
}

}  // namespace

void ctc_loss_kernel(const Tensor& log_probs, const Tensor& targets, IntSpan input_lengths, IntSpan target_lengths,
                     int64_t blank, bool /*zero_infinity*/, const Tensor& losses, const Tensor& log_alpha) {
  const int64_t batch = log_probs.size(1);
  const int64_t classes = log_probs.size(2);
  const int64_t width = log_alpha.size(2);
  const int64_t table_size = log_alpha.size(1) * width;
  const States states(targets, target_lengths, blank, classes);
  switch_dtype<float, double>(log_probs.dtype(), "ctc_loss", [&]<class T>() {
    const T* source = log_probs.data<T>();
    T* tables = log_alpha.mutable_data<T>();
    T* results = losses.mutable_data<T>();
    parallel_for(batch, grain_for(30 * table_size), [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        T* table = tables + i * table_size;
        std::fill_n(table, table_size, kImpossible<T>);
        results[i] = walk_forward(source + i * classes, batch * classes, input_lengths[i], states.of(i), table, width);
      }
    });
  });
}

void ctc_loss_backward_kernel(const Tensor& grad, const Tensor& log_probs, const Tensor& targets, IntSpan input_lengths,
                              IntSpan target_lengths, const Tensor& neg_log_likelihood, const Tensor& log_alpha,
                              int64_t blank, bool zero_infinity, const Tensor& out) {
  const int64_t frames = log_probs.size(0);
  const int64_t batch = log_probs.size(1);
  const int64_t classes = log_probs.size(2);
  const int64_t width = log_alpha.size(2);
  const States states(targets, target_lengths, blank, classes);
  exp_out(out, log_probs);
  switch_dtype<float, double>(log_probs.dtype(), "ctc_loss", [&]<class T>() {
    const T* source = log_probs.data<T>();
    const T* tables = log_alpha.data<T>();
    const T* losses = neg_log_likelihood.data<T>();
    const T* scales = grad.data<T>();
    T* gradient = out.mutable_data<T>();
    parallel_for(batch, grain_for(frames * (40 * width + classes)), [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const int64_t used = zero_infinity && losses[i] == INFINITY ? 0 : input_lengths[i];
        walk_backward(source + i * classes, gradient + i * classes, batch * classes, used, states.of(i),
                      tables + i * frames * width, width, losses[i]);
        // Without any alignment there is no gradient.
        const T scale = losses[i] == INFINITY ? NAN : scales[i];
        for (int64_t frame = 0; frame < frames; ++frame) {
          T* row = gradient + (frame * batch + i) * classes;
          for (int64_t c = 0; c < classes; ++c) row[c] = frame < used ? row[c] * scale : 0;
        }
      }
    });
  });
}

}  // namespace rush::cpu
