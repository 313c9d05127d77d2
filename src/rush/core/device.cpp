#include "rush/core/device.h"

#include <charconv>

#include "rush/core/error.h"

namespace rush {
namespace {

constexpr const char* kNames[] = {"cpu", "cuda", "meta", "mps", "xpu",  "xla",
                                  "hpu", "mtia", "hip",  "ipu", "lazy", "vulkan"};

DeviceType parse_type(std::string_view name) {
  std::string known;
  for (size_t i = 0; i < std::size(kNames); ++i) {
    if (name == kNames[i]) return static_cast<DeviceType>(i);
    known += format(i == 0 ? "{}" : ", {}", kNames[i]);
  }
  fail("Expected one of {} device type at start of device string: {}", known, name);
}

}  // namespace

Device Device::parse(std::string_view text) {
  if (text == "cpu") return kCPU;
  check(!text.empty(), "Device string must not be empty");
  const size_t colon = text.find(':');
  if (colon == std::string_view::npos) return {parse_type(text)};
  const std::string_view digits = text.substr(colon + 1);
  uint32_t index = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), index);
  check(error == std::errc() && end == digits.end(), "Invalid device string: '{}'", text);
  return with_index(parse_type(text.substr(0, colon)), index);
}

Device Device::with_index(DeviceType type, int64_t index) {
  check(index >= 0, "Device index must not be negative, but is {}", index);
  check(index <= INT8_MAX, "Device index must be at most {}, but is {}", INT8_MAX, index);
  return {type, static_cast<int8_t>(index)};
}

const char* device_type_name(DeviceType type) { return kNames[static_cast<int>(type)]; }

void append_text(std::string& text, Device device) {
  text += device_type_name(device.type);
  if (device.index >= 0) text += format(":{}", device.index);
}

}  // namespace rush
