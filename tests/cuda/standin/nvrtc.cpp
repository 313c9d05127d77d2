// Stands for libnvrtc.so.13. It compiles device code for the host with g++, with a check before each load and store.
// Each kernel is kept in a folder beside this library, so one that was compiled with others need not be again.
#include <dlfcn.h>
#include <nvrtc.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <map>
#include <sstream>
#include <utility>
#include <vector>

#include "abi.h"
#include "rush/cuda/nvrtc_api.h"

namespace fs = std::filesystem;

#define STANDIN_CHECK(name) \
  static_assert(std::is_same_v<decltype(&::name), decltype(rush::cuda::NvrtcApi<nvrtcResult>::name)>);
RUSH_NVRTC_FUNCTIONS(STANDIN_CHECK)
static_assert(NVRTC_SUCCESS == 0 && sizeof(nvrtcResult) == sizeof(int));

struct _nvrtcProgram {  // NOLINT(bugprone-reserved-identifier)
  std::string source;
  std::map<std::string, std::string> headers;
  std::map<std::string, std::string> symbols;  // By the kernels' names.
  std::string log;
  std::string image;
};

namespace {

constexpr int kArchitectures[] = {75, 80, 86, 89, 90};

constexpr const char* kFlags =
    "-std=c++20 -O0 -w -pipe -fPIC -nostdinc -fno-builtin -fno-exceptions -fno-rtti -fno-asynchronous-unwind-tables "
    "-fno-threadsafe-statics -fno-gnu-unique -fvisibility=hidden -fwrapv -fsigned-char -fmax-errors=5 "
    "-fsanitize=kernel-address,bounds,alignment --param asan-instrumentation-with-call-threshold=0 --param "
    "asan-stack=0 "
    "--param asan-globals=0";

std::string read(const fs::path& path) {
  std::ostringstream text;
  text << std::ifstream(path, std::ios::binary).rdbuf();
  return text.str();
}

void write(const fs::path& path, const std::string& text) {
  fs::create_directories(path.parent_path());
  std::ofstream(path, std::ios::binary) << text;
}

fs::path own_folder() {
  Dl_info self{};
  dladdr(reinterpret_cast<const void*>(&own_folder), &self);
  return fs::absolute(self.dli_fname).parent_path();
}

/// Runs in `folder`, and appends to the log.
bool run_compiler(const fs::path& folder, const std::string& arguments, std::string& log) {
  std::ostringstream command;
  command << "cd " << folder << " && g++ " << kFlags << " -I. -I" << fs::path(STANDIN_SOURCES) << ' ' << arguments
          << " > log 2>&1";
  const bool has_compiled = std::system(command.str().c_str()) == 0;
  log += read(folder / "log");
  return has_compiled;
}

/// A folder with the program's headers, and with those of them that it names precompiled. Programs share it.
fs::path prepare_headers(_nvrtcProgram& program) {
  std::string prefix = "#include \"builtins.h\"\n";
  std::istringstream lines(program.source);
  for (std::string line; std::getline(lines, line) && line.starts_with("#include");) prefix += line + '\n';
  std::string contents = kFlags + prefix + read(STANDIN_SOURCES "/builtins.h") + read(STANDIN_SOURCES "/abi.h");
  for (const auto& [name, text] : program.headers) contents += name + text;
  const fs::path folder = own_folder() / "kernels" / std::to_string(std::hash<std::string>()(contents));
  if (fs::exists(folder)) return folder;

  const fs::path partial = folder.string() + "." + std::to_string(getpid());
  for (const auto& [name, text] : program.headers) {
    write(partial / name, name.ends_with("/instructions.cuh") ? "" : text);
  }
  write(partial / "prefix.h", prefix);
  std::error_code lost_a_race;
  if (run_compiler(partial, "-x c++-header prefix.h", program.log)) fs::rename(partial, folder, lost_a_race);
  fs::remove_all(partial);
  return folder;
}

fs::path library_of(const _nvrtcProgram& program, const fs::path& headers, const std::string& name) {
  return headers / (std::to_string(std::hash<std::string>()(program.source + name)) + ".so");
}

bool compile(_nvrtcProgram& program, const fs::path& headers) {
  size_t body = 0;
  while (program.source.compare(body, 8, "#include") == 0) body = program.source.find('\n', body) + 1;
  std::string folder = headers / "partial.XXXXXX";
  if (mkdtemp(folder.data()) == nullptr) return false;
  std::ostringstream text;
  text << program.source.substr(body) << "\nconstexpr char standin_source[] = R\"standin(" << program.source
       << ")standin\";\nconst StandinModule standin_modules[] = {\n";
  for (const auto& [name, symbol] : program.symbols) text << "STANDIN_MODULE(\"" << name << "\", " << name << "),\n";
  write(folder + "/kernel.cpp", text.str() + "{}};\n");
  std::ostringstream arguments;
  arguments << "-I" << headers << " -include prefix.h kernel.cpp -shared -nostdlib -s -o kernel.so "
            << own_folder() / "libcuda.so.1";
  const bool has_compiled = run_compiler(folder, arguments.str(), program.log);
  for (const auto& [name, symbol] : program.symbols) {
    std::error_code is_there_already;
    if (has_compiled) fs::create_hard_link(folder + "/kernel.so", library_of(program, headers, name), is_there_already);
  }
  fs::remove_all(folder);
  return has_compiled;
}

nvrtcResult give_size(const std::string& bytes, size_t* size) {
  *size = bytes.size() + 1;
  return NVRTC_SUCCESS;
}

nvrtcResult give(const std::string& bytes, char* target) {
  std::memcpy(target, bytes.c_str(), bytes.size() + 1);
  return NVRTC_SUCCESS;
}

}  // namespace

const char* nvrtcGetErrorString(nvrtcResult result) {
  return result == NVRTC_ERROR_COMPILATION ? "NVRTC_ERROR_COMPILATION" : "NVRTC_ERROR_INVALID_INPUT";
}

/// The minor version follows the stand-in's own sources, since the cache of kernels knows a compiler by its version.
nvrtcResult nvrtcVersion(int* major, int* minor) {
  *major = 13;
  const std::string own = kFlags + read(STANDIN_SOURCES "/builtins.h") + read(STANDIN_SOURCES "/abi.h");
  *minor = static_cast<int>(std::hash<std::string>()(own) >> 34);
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetNumSupportedArchs(int* count) {
  *count = std::size(kArchitectures);
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetSupportedArchs(int* architectures) {
  std::memcpy(architectures, kArchitectures, sizeof(kArchitectures));
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcCreateProgram(nvrtcProgram* program, const char* source, const char* /*name*/, int header_count,
                               const char* const* texts, const char* const* names) {
  *program = new _nvrtcProgram{source};
  for (int i = 0; i < header_count; ++i) (*program)->headers[names[i]] = texts[i];
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram* program) {
  delete std::exchange(*program, nullptr);
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcAddNameExpression(nvrtcProgram program, const char* const expression) {
  program->symbols[expression] = std::string("lowered ") + expression;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram program, int count, const char* const* options) {
  int architecture = 0;
  for (int i = 0; i < count; ++i) std::sscanf(options[i], "--gpu-architecture=sm_%d", &architecture);
  if (architecture == 0) return NVRTC_ERROR_INVALID_OPTION;
  if (program->symbols.empty()) return NVRTC_ERROR_INVALID_INPUT;
  const fs::path headers = prepare_headers(*program);
  const auto is_kept = [&](const auto& kernel) { return fs::exists(library_of(*program, headers, kernel.first)); };
  if (!fs::exists(headers) || !(std::ranges::all_of(program->symbols, is_kept) || compile(*program, headers))) {
    return NVRTC_ERROR_COMPILATION;
  }
  const StandinImage header = {StandinImage::kMagic, architecture};
  program->image = std::string(reinterpret_cast<const char*>(&header), sizeof(header)) +
                   library_of(*program, headers, program->symbols.begin()->first).string();
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetLoweredName(nvrtcProgram program, const char* const expression, const char** symbol) {
  if (program->image.empty() || !program->symbols.contains(expression)) return NVRTC_ERROR_NAME_EXPRESSION_NOT_VALID;
  *symbol = program->symbols[expression].c_str();
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram program, size_t* size) { return give_size(program->log, size); }
nvrtcResult nvrtcGetProgramLog(nvrtcProgram program, char* log) { return give(program->log, log); }
nvrtcResult nvrtcGetCUBINSize(nvrtcProgram program, size_t* size) { return give_size(program->image, size); }
nvrtcResult nvrtcGetCUBIN(nvrtcProgram program, char* image) { return give(program->image, image); }
nvrtcResult nvrtcGetPTXSize(nvrtcProgram /*program*/, size_t* /*size*/) { return NVRTC_ERROR_INVALID_PROGRAM; }
nvrtcResult nvrtcGetPTX(nvrtcProgram /*program*/, char* /*image*/) { return NVRTC_ERROR_INVALID_PROGRAM; }
