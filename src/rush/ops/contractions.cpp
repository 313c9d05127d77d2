// Sums of products over named dimensions: einsum and its simpler relatives.

#include <algorithm>
#include <bit>

#include "rush/api/matmul.h"
#include "rush/api/reductions.h"
#include "rush/api/views.h"
#include "rush/impl/matmul.h"
#include "rush/ops/arithmetic.h"

namespace rush {
namespace {

// A subscript is a letter, from A to Z and then a to z, or one of the dimensions that the ellipses cover.
constexpr int64_t kLetters = 52;
constexpr int64_t kSubscripts = kLetters + kMaxDims;

/// The letters of one operand or of the output, and the place of its ellipsis among them.
struct Subscripts {
  Dims letters;
  std::optional<int64_t> ellipsis;

  /// Ellipses that cover fewer than `most` dimensions are aligned on the right, as in broadcasting.
  Dims spelled_out(int64_t covered, int64_t most) const {
    Dims all = letters;
    for (int64_t d = 0; ellipsis && d < covered; ++d) all.insert(*ellipsis + d, kLetters + most - covered + d);
    return all;
  }
};

std::string name_of(int64_t subscript) {
  if (subscript >= kLetters) return "...";
  return {static_cast<char>(subscript < 26 ? 'A' + subscript : 'a' + subscript - 26)};
}

/// Reads equation[begin, end), which describes an operand, or the output if `operand` is negative.
Subscripts parse(std::string_view equation, size_t begin, size_t end, int64_t operand) {
  Subscripts subscripts;
  for (size_t at = begin; at < end; ++at) {
    const char symbol = equation[at];
    if (symbol >= 'A' && symbol <= 'Z') {
      subscripts.letters.push_back(symbol - 'A');
    } else if (symbol >= 'a' && symbol <= 'z') {
      subscripts.letters.push_back(symbol - 'a' + 26);
    } else if (symbol == '.' && !subscripts.ellipsis && equation.substr(at, 3) == "...") {
      subscripts.ellipsis = subscripts.letters.size();
      at += 2;
    } else if (symbol == '.') {
      fail("einsum(): found '.' for {} {}", operand < 0 ? "output" : format("operand {}", operand),
           !subscripts.ellipsis ? "that is not part of any ellipsis"
           : operand < 0        ? "but an ellipsis (...) was already found"
                                : "for which an ellipsis was already found");
    } else {
      check(symbol == ' ',
            "einsum(): invalid subscript given at index {} in the equation string, subscripts must be in [a-zA-Z]", at);
    }
  }
  return subscripts;
}

/// One subscript for each dimension of each operand and of the output.
struct Equation {
  SmallVector<Dims, 2> operands;
  Dims output;
};

Dims output_subscripts(std::string_view text, size_t arrow, const int64_t (&uses)[kLetters], int64_t covered) {
  if (arrow == text.size()) {
    Subscripts unrepeated{.ellipsis = 0};
    for (int64_t letter = 0; letter < kLetters; ++letter) {
      if (uses[letter] == 1) unrepeated.letters.push_back(letter);
    }
    return unrepeated.spelled_out(covered, covered);
  }
  const Subscripts given = parse(text, arrow + 2, text.size(), -1);
  bool seen[kLetters] = {};
  for (const int64_t letter : given.letters) {
    check(uses[letter] > 0, "einsum(): output subscript {} does not appear in the equation for any input operand",
          name_of(letter));
    check(!std::exchange(seen[letter], true), "einsum(): output subscript {} appears more than once in the output",
          name_of(letter));
  }
  return given.spelled_out(covered, covered);
}

Equation parse_equation(std::string_view text, TensorSpan tensors) {
  const size_t arrow = std::min(text.find("->"), text.size());
  SmallVector<Subscripts, 2> operands;
  for (size_t begin = 0, end = 0; begin <= arrow; begin = end + 1) {
    check(operands.size() < tensors.size(), "einsum(): fewer operands were provided than specified in the equation");
    end = std::min(text.find(',', begin), arrow);
    operands.push_back(parse(text, begin, end, operands.size()));
  }
  check(operands.size() == tensors.size(), "einsum(): more operands were provided than specified in the equation");

  int64_t uses[kLetters] = {};
  int64_t most_covered = 0;
  for (int64_t i = 0; i < tensors.size(); ++i) {
    const int64_t count = operands[i].letters.size();
    const int64_t rank = tensors[i].dim();
    check(operands[i].ellipsis || count == rank,
          "einsum(): the number of subscripts in the equation ({}) does not match the number of dimensions ({}) for "
          "operand {} and no ellipsis was given",
          count, rank, i);
    check(count <= rank,
          "einsum(): the number of subscripts in the equation ({}) is more than the number of dimensions "
          "({}) for operand {}",
          count, rank, i);
    most_covered = std::max(most_covered, rank - count);
    for (const int64_t letter : operands[i].letters) ++uses[letter];
  }
  Equation equation{.output = output_subscripts(text, arrow, uses, most_covered)};
  for (int64_t i = 0; i < tensors.size(); ++i) {
    equation.operands.push_back(operands[i].spelled_out(tensors[i].dim() - operands[i].letters.size(), most_covered));
  }
  return equation;
}

/// One bit for each of a contraction's axes, which are numbered with the output's first and in its order.
using Axes = uint64_t;

/// A tensor with one dimension for each of its axes, in their order.
struct Term {
  Tensor tensor;
  Axes axes;
};

Dims members(Axes axes) {
  Dims numbers;
  for (; axes != 0; axes &= axes - 1) numbers.push_back(std::countr_zero(axes));
  return numbers;
}

/// Where each of the `groups` of axes is among a term's dimensions.
Dims dims_of(Axes term, std::initializer_list<Axes> groups) {
  Dims dims;
  for (const Axes group : groups) {
    for (const int64_t axis : members(group)) dims.push_back(std::popcount(term & ((Axes{1} << axis) - 1)));
  }
  return dims;
}

/// Moves each dimension d to places[d].
Tensor move_dims(const Tensor& tensor, IntSpan places) {
  Dims order(places.size());
  for (int64_t d = 0; d < places.size(); ++d) order[places[d]] = d;
  return permute(tensor, order);
}

class Contraction {
 public:
  Contraction(const Equation& equation, TensorSpan tensors) : output_rank_(equation.output.size()) {
    for (const int64_t subscript : equation.output) axis_of(subscript);
    for (int64_t axis = 0; axis < output_rank_; ++axis) output_ |= Axes{1} << axis;
    for (int64_t i = 0; i < tensors.size(); ++i) add_term(tensors[i], equation.operands[i], i, tensors.size() > 1);
  }

  /// Each pair of numbers in `path` names two terms, whose product goes to the end of the list.
  Tensor run(OptionalIntSpan path) {
    check(!path || terms_.size() == 1 || path->size() == 2 * (terms_.size() - 1),
          "einsum(): the path must name {} pairs of operands", terms_.size() - 1);
    for (int64_t step = 0; terms_.size() > 1; step += 2) {
      const auto [first, second] = path ? std::pair((*path)[step], (*path)[step + 1]) : most_shrinking_pair();
      check(first != second && std::min(first, second) >= 0 && std::max(first, second) < terms_.size(),
            "einsum(): cannot contract operands {} and {} when there are {}", first, second, terms_.size());
      Term product = multiply(terms_[first], terms_[second], needed_after(first, second));
      terms_.erase(std::max(first, second));
      terms_.erase(std::min(first, second));
      terms_.push_back(std::move(product));
    }
    return reshape(keep_only(terms_[0], output_).tensor, IntSpan(sizes_).first(output_rank_));
  }

 private:
  int64_t axis_of(int64_t subscript) {
    if (!axes_[subscript]) {
      check(sizes_.size() < kMaxDims, "einsum(): an equation can have at most {} different subscripts", kMaxDims);
      axes_[subscript] = sizes_.size();
      sizes_.push_back(1);
    }
    return *axes_[subscript];
  }

  /// Repeated subscripts become diagonals, and dimensions of size 1 are dropped, which is all that broadcasting needs.
  void add_term(Tensor tensor, Dims subscripts, int64_t operand, bool broadcasts) {
    for (int64_t d = 1; d < subscripts.size(); ++d) {
      int64_t earlier = 0;
      while (subscripts[earlier] != subscripts[d]) ++earlier;
      if (earlier == d) continue;
      check(tensor.size(d) == tensor.size(earlier),
            "einsum(): subscript {} is repeated for operand {} but the sizes don't match, {} != {}",
            name_of(subscripts[d]), operand, tensor.size(d), tensor.size(earlier));
      tensor = movedim(diagonal(tensor, 0, earlier, d), -1, earlier);
      subscripts.erase(d--);
    }
    Axes axes = 0;
    Dims kept;
    for (int64_t d = 0; d < subscripts.size(); ++d) {
      if (broadcasts && tensor.size(d) == 1) continue;
      const int64_t axis = axis_of(subscripts[d]);
      check(sizes_[axis] == 1 || sizes_[axis] == tensor.size(d),
            "einsum(): subscript {} has size {} for operand {} which does not broadcast with previously seen size {}",
            name_of(subscripts[d]), tensor.size(d), operand, sizes_[axis]);
      sizes_[axis] = tensor.size(d);
      axes |= Axes{1} << axis;
      kept.push_back(axis);
    }
    for (int64_t& axis : kept) axis = dims_of(axes, {Axes{1} << axis})[0];
    terms_.push_back({move_dims(kept.size() < tensor.dim() ? squeeze(tensor) : tensor, kept), axes});
  }

  Axes needed_after(int64_t first, int64_t second) const {
    Axes needed = output_;
    for (int64_t i = 0; i < terms_.size(); ++i) needed |= i == first || i == second ? 0 : terms_[i].axes;
    return needed;
  }

  /// Left to right, a chain such as A @ B @ v would make a matrix that it has no need of.
  std::pair<int64_t, int64_t> most_shrinking_pair() const {
    const auto count = [this](Axes axes) {
      double product = 1;
      for (; axes != 0; axes &= axes - 1) product *= static_cast<double>(sizes_[std::countr_zero(axes)]);
      return product;
    };
    // The axes that at least one, two and three terms have.
    Axes once = 0;
    Axes twice = 0;
    Axes thrice = 0;
    for (const Term& term : terms_) {
      thrice |= twice & term.axes;
      twice |= once & term.axes;
      once |= term.axes;
    }
    constexpr int64_t kMostCandidates = 128;  // Or the search would take longer than the products.
    std::pair<int64_t, int64_t> best{0, 1};
    std::optional<double> least_growth;
    for (int64_t second = 1; second < std::min(terms_.size(), kMostCandidates); ++second) {
      for (int64_t first = 0; first < second; ++first) {
        const Axes left = terms_[first].axes;
        const Axes right = terms_[second].axes;
        const Axes needed = output_ | thrice | (twice & ~(left & right));
        const double growth = count((left | right) & needed) - count(left) - count(right);
        if (least_growth && *least_growth <= growth) continue;
        least_growth = growth;
        best = {first, second};
      }
    }
    return best;
  }

  Dims sizes_of(std::initializer_list<Axes> groups) const {
    Dims sizes;
    for (const Axes group : groups) {
      for (const int64_t axis : members(group)) sizes.push_back(sizes_[axis]);
    }
    return sizes;
  }

  static Term keep_only(const Term& term, Axes kept) {
    if ((term.axes & ~kept) == 0) return term;
    return {sum(term.tensor, dims_of(term.axes, {term.axes & ~kept})), term.axes & kept};
  }

  Tensor broadcastable_to(const Term& term, Axes axes) const {
    Dims sizes;
    for (const int64_t axis : members(axes)) sizes.push_back(((term.axes >> axis) & 1U) != 0 ? sizes_[axis] : 1);
    return reshape(term.tensor, sizes);
  }

  Tensor as_matrices(const Term& term, Axes batch, Axes rows, Axes columns) const {
    Dims sizes = sizes_of({batch});
    sizes.append({checked_numel(sizes_of({rows})), checked_numel(sizes_of({columns}))});
    return reshape(permute(term.tensor, dims_of(term.axes, {batch, rows, columns})), sizes);
  }

  Term multiply(const Term& first, const Term& second, Axes needed) const {
    Term left = keep_only(first, needed | second.axes);
    Term right = keep_only(second, needed | first.axes);
    const Axes result = (left.axes | right.axes) & needed;
    const Axes depth = left.axes & ~needed;
    if (depth == 0) return {broadcastable_to(left, result) * broadcastable_to(right, result), result};

    const Axes batch = left.axes & right.axes & needed;
    // If all of the right's own axes come first, the other order gives a contiguous result.
    if (std::bit_width(right.axes & ~left.axes) <= static_cast<Axes>(std::countr_zero(left.axes & ~right.axes))) {
      std::swap(left, right);
    }
    const Axes rows = left.axes & ~right.axes;
    const Axes columns = right.axes & ~left.axes;
    const Tensor product = matmul(as_matrices(left, batch, rows, depth), as_matrices(right, batch, depth, columns));
    return {move_dims(reshape(product, sizes_of({batch, rows, columns})), dims_of(result, {batch, rows, columns})),
            result};
  }

  std::optional<int64_t> axes_[kSubscripts];
  Dims sizes_;  // By axis.
  SmallVector<Term, 2> terms_;
  int64_t output_rank_;
  Axes output_ = 0;
};

/// The dimensions of `tensor` other than `dims`. Their sizes are added to `sizes`.
Dims free_dims(const Tensor& tensor, uint64_t dims, Dims& sizes) {
  Dims others;
  for (int64_t d = 0; d < tensor.dim(); ++d) {
    if (((dims >> d) & 1U) != 0) continue;
    others.push_back(d);
    sizes.push_back(tensor.size(d));
  }
  return others;
}

Tensor grouped_as_matrix(const Tensor& tensor, IntSpan rows, IntSpan columns) {
  Dims order(rows);
  order.append(columns);
  const Tensor permuted = permute(tensor, order);
  return reshape(permuted, {checked_numel(permuted.sizes().first(rows.size())),
                            checked_numel(permuted.sizes().last(columns.size()))});
}

}  // namespace

namespace impl {

Tensor einsum(std::string_view equation, TensorSpan tensors, OptionalIntSpan path) {
  check(!tensors.empty(), "einsum(): must provide at least one operand");
  return Contraction(parse_equation(equation, tensors), tensors).run(path);
}

Tensor tensordot(const Tensor& self, const Tensor& other, IntSpan dims_self, IntSpan dims_other) {
  check(dims_self.size() == dims_other.size(), "both dimension lists should have same length, but are {} and {}",
        dims_self, dims_other);
  check(self.dtype() == other.dtype(), "both inputs should have same dtype, but have {} and {}", self.dtype(),
        other.dtype());
  Dims sizes;
  const Dims rows = free_dims(self, dim_mask(dims_self, self.dim()), sizes);
  const Dims columns = free_dims(other, dim_mask(dims_other, other.dim()), sizes);
  Tensor left = self;
  Tensor right = other;
  for (int64_t i = 0; i < dims_self.size(); ++i) {
    const int64_t left_size = self.size(dims_self[i]);
    const int64_t right_size = other.size(dims_other[i]);
    if (left_size == right_size) continue;
    check(left_size == 1 || right_size == 1,
          "contracted dimensions need to match, but first has size {} in dim {} and second has size {} in dim {}",
          left_size, dims_self[i], right_size, dims_other[i]);
    if (right_size == 1) left = sum(left, {dims_self[i]}, true, self.dtype());
    if (left_size == 1) right = sum(right, {dims_other[i]}, true, self.dtype());
  }
  return reshape(rush::mm(grouped_as_matrix(left, rows, dims_self), grouped_as_matrix(right, dims_other, columns)),
                 sizes);
}

Tensor inner(const Tensor& self, const Tensor& other) {
  if (self.dim() == 0 || other.dim() == 0) return self * other;
  check(self.size(-1) == other.size(-1),
        "inner() the last dimension must match on both input tensors but got shapes {} and {}", self.sizes(),
        other.sizes());
  return rush::tensordot(self, other, {-1}, {-1});
}

Tensor kron(const Tensor& self, const Tensor& other) {
  Dims outer_sizes;
  Dims inner_sizes;
  Dims sizes;
  for (int64_t d = -std::max(self.dim(), other.dim()); d < 0; ++d) {
    const int64_t blocks = d < -self.dim() ? 1 : self.size(d);
    const int64_t block_size = d < -other.dim() ? 1 : other.size(d);
    outer_sizes.append({blocks, 1});
    inner_sizes.append({1, block_size});
    sizes.push_back(checked_numel({blocks, block_size}));
  }
  return reshape(reshape(self, outer_sizes) * reshape(other, inner_sizes), sizes);
}

}  // namespace impl
}  // namespace rush
