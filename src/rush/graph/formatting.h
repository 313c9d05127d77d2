#pragma once

#include <string>
#include <string_view>

#include "rush/graph/datum.h"

// Between values and text, as Python does it.

namespace rush::ir {

std::string python_str(const Datum& datum);
std::string python_repr(const Datum& datum);
/// format(value, spec)
std::string format_value(const Datum& value, std::string_view spec);
/// pattern.format(*values)
std::string format_fields(std::string_view pattern, Span<Datum> values);

/// int(text) and float(text)
int64_t parse_int(const std::string& text);
double parse_float(const std::string& text);

/// round(finite, digits), which goes by the float's exact decimal value. It is infinite if it overflows.
double round_in_decimal(double finite, int digits);

}  // namespace rush::ir
