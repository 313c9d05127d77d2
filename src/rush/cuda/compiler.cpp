// Compiles device code with NVRTC, and keeps the results on disk.
#include "rush/cuda/compiler.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <optional>
#include <vector>

#include "rush/cuda/libraries.h"
#include "rush/cuda/nvrtc_api.h"
#include "rush/cuda/table.h"

namespace rush::cuda {
namespace {

struct Nvrtc : NvrtcApi<int> {
  Nvrtc() : NvrtcApi() {
    const Library library("libnvrtc.so.13");
#define RUSH_BIND(name) library.bind(name, #name);
    RUSH_NVRTC_FUNCTIONS(RUSH_BIND)
#undef RUSH_BIND
    int major = 0;
    int minor = 0;
    int count = 0;
    expect(nvrtcVersion(&major, &minor));
    version = format("{}.{}", major, minor);
    expect(nvrtcGetNumSupportedArchs(&count));
    architectures.resize(count);
    expect(nvrtcGetSupportedArchs(architectures.data()));
  }

  void expect(int result) const {
    if (result != 0) fail("NVRTC failed: {}", nvrtcGetErrorString(result));
  }

  std::string version;
  std::vector<int> architectures;  // In ascending order.
};

const Nvrtc& nvrtc() {
  static const auto* const loaded = new Nvrtc;
  return *loaded;
}

/// FNV-1a, in 128 bits.
class Hash {
 public:
  void add(std::string_view text) {
    for (const char byte : text) mix(static_cast<uint8_t>(byte));
    mix(0);
  }

  std::string hex() const {
    char text[kDigits + 1];
    std::snprintf(text, sizeof(text), "%016llx%016llx", static_cast<unsigned long long>(state_ >> 64),
                  static_cast<unsigned long long>(state_));
    return text;
  }

  static constexpr size_t kDigits = 32;

 private:
  using Wide = unsigned __int128;

  void mix(uint8_t byte) { state_ = (state_ ^ byte) * ((Wide{1} << 88) + 0x13b); }

  Wide state_ = (Wide{0x6c62272e07bb0142} << 64) + 0x62b821756295c58d;
};

/// A source with the headers that it reaches, and the options for one architecture.
class Compilation {
 public:
  Compilation(const std::string& source, int architecture, bool is_optimized = true)
      : source_("#include \"rush/cuda/device/prelude.cuh\"\n" + source +
                "\nusing namespace rush;\nusing namespace rush::cuda;\n"),
        is_optimized_(is_optimized) {
    add_headers(source_);
    const std::vector<int>& known = nvrtc().architectures;
    const auto newer = std::ranges::upper_bound(known, architecture);
    check(newer != known.begin(), "this GPU has compute capability {}.{}, which is too old for CUDA {}",
          architecture / 10, architecture % 10, nvrtc().version);
    is_native_ = newer[-1] == architecture;
    target_ = format("--gpu-architecture={}_{}", is_native_ ? "sm" : "compute", newer[-1]);
  }

  std::string key(std::string_view name) const {
    Hash hash;
    for (const std::string_view part : {name, std::string_view(source_), std::string_view(nvrtc().version)}) {
      hash.add(part);
    }
    for (const char* option : options()) hash.add(option);
    for (const char* text : header_texts_) hash.add(text);
    return hash.hex();
  }

  /// Returns the log.
  std::string run(Span<std::string> names) {
    const Nvrtc& api = nvrtc();
    api.expect(api.nvrtcCreateProgram(&program_, source_.c_str(), "kernel.cu", static_cast<int>(header_names_.size()),
                                      header_texts_.data(), header_names_.data()));
    for (const std::string& name : names) api.expect(api.nvrtcAddNameExpression(program_, name.c_str()));
    const int result = api.nvrtcCompileProgram(program_, static_cast<int>(options().size()), options().data());
    const std::string log = fetch(api.nvrtcGetProgramLogSize, api.nvrtcGetProgramLog).c_str();
    if (result != 0) fail("NVRTC could not compile {}: {}\n{}", names[0], api.nvrtcGetErrorString(result), log);
    return log;
  }

  Binary binary(const std::string& name) const {
    const Nvrtc& api = nvrtc();
    const char* symbol = nullptr;
    api.expect(api.nvrtcGetLoweredName(program_, name.c_str(), &symbol));
    return {symbol,
            is_native_ ? fetch(api.nvrtcGetCUBINSize, api.nvrtcGetCUBIN) : fetch(api.nvrtcGetPTXSize, api.nvrtcGetPTX)};
  }

  ~Compilation() {
    if (program_ != nullptr) nvrtc().nvrtcDestroyProgram(&program_);
  }
  Compilation(const Compilation&) = delete;
  Compilation& operator=(const Compilation&) = delete;

 private:
  /// FMA is only ever explicit, as on the CPU: the formulas count on each rounding, and so does fusing them.
  std::vector<const char*> options() const {
    std::vector all = {target_.c_str(), "--std=c++20", "--device-as-default-execution-space", "--minimal",
                       "--fmad=false"};
    if (!is_optimized_) all.push_back("--Ofast-compile=max");
    return all;
  }

  void add_headers(std::string_view text) {
    constexpr std::string_view kDirective = "#include ";
    for (size_t at = text.find(kDirective); at != std::string_view::npos; at = text.find(kDirective, at + 1)) {
      const size_t start = at + kDirective.size() + 1;
      const std::string_view path = text.substr(start, text.find_first_of("\">", start) - start);
      for (const SourceFile& file : kSourceFiles) {
        if (file.path != path || std::ranges::count(header_names_, file.path) > 0) continue;
        header_names_.push_back(file.path);
        header_texts_.push_back(file.text);
        add_headers(file.text);
      }
    }
  }

  std::string fetch(int (*measure)(Nvrtc::Handle, size_t*), int (*copy)(Nvrtc::Handle, char*)) const {
    size_t size = 0;
    nvrtc().expect(measure(program_, &size));
    std::string bytes(size, '\0');
    nvrtc().expect(copy(program_, bytes.data()));
    return bytes;
  }

  std::string source_;
  bool is_optimized_;
  std::vector<const char*> header_names_;
  std::vector<const char*> header_texts_;
  std::string target_;
  bool is_native_;
  Nvrtc::Handle program_ = nullptr;
};

/// Empty if the user has no place for a cache.
std::string cache_folder() {
  constexpr std::pair<const char*, const char*> kPlaces[] = {
      {"RUSHLIGHT_CACHE_DIR", "/cuda/"}, {"XDG_CACHE_HOME", "/rushlight/cuda/"}, {"HOME", "/.cache/rushlight/cuda/"}};
  for (const auto& [variable, ending] : kPlaces) {
    const char* value = std::getenv(variable);
    if (value != nullptr && *value != 0) return std::string(value) + ending;
  }
  return {};
}

struct CloseFile {
  void operator()(FILE* file) const { std::fclose(file); }
};

/// Covers the key too, so that an entry under another's name is a damaged one.
std::string checksum(std::string_view key, std::string_view contents) {
  Hash hash;
  hash.add(key);
  hash.add(contents);
  return hash.hex();
}

// An entry is a checksum, the symbol, a line break and the image.
std::optional<Binary> read_entry(const std::string& folder, const std::string& key) {
  const std::unique_ptr<FILE, CloseFile> file(std::fopen((folder + key).c_str(), "rbe"));
  if (!file) return std::nullopt;
  std::string bytes;
  char buffer[16384];
  while (const size_t count = std::fread(buffer, 1, sizeof(buffer), file.get())) bytes.append(buffer, count);
  if (bytes.size() < Hash::kDigits) return std::nullopt;
  const std::string_view contents = std::string_view(bytes).substr(Hash::kDigits);
  if (!bytes.starts_with(checksum(key, contents))) return std::nullopt;
  const size_t end = contents.find('\n');
  return Binary{std::string(contents.substr(0, end)), std::string(contents.substr(end + 1))};
}

/// Another process sees a whole entry or none. A cache that cannot be written only costs time.
void write_entry(const std::string& folder, const std::string& key, const Binary& binary) {
  for (size_t end = folder.find('/', 1); end != std::string::npos; end = folder.find('/', end + 1)) {
    mkdir(folder.substr(0, end).c_str(), 0700);
  }
  std::string temporary = folder + "partial.XXXXXX";
  const int descriptor = mkstemp(temporary.data());
  if (descriptor < 0) return;
  const std::string contents = binary.symbol + '\n' + binary.image;
  const std::string bytes = checksum(key, contents) + contents;
  const bool is_written = write(descriptor, bytes.data(), bytes.size()) == static_cast<ssize_t>(bytes.size());
  if (close(descriptor) != 0 || !is_written || std::rename(temporary.c_str(), (folder + key).c_str()) != 0) {
    unlink(temporary.c_str());
  }
}

}  // namespace

Binary compile(const Program& program, int architecture, bool ignores_cache) {
  Compilation compilation(program.source, architecture);
  const std::string folder = cache_folder();
  const std::string key = compilation.key(program.name);
  if (!folder.empty() && !ignores_cache) {
    if (std::optional<Binary> cached = read_entry(folder, key)) return *std::move(cached);
  }
  compilation.run({program.name});
  Binary binary = compilation.binary(program.name);
  if (!folder.empty()) write_entry(folder, key, binary);
  return binary;
}

std::string check_compiles(const std::string& source, Span<std::string> names, int architecture, bool is_optimized) {
  return Compilation(source, architecture, is_optimized).run(names);
}

}  // namespace rush::cuda
