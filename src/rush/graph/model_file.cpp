#include "rush/graph/model_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <system_error>
#include <unordered_map>

#include "rush/api/copies.h"
#include "rush/autograd/variable.h"
#include "rush/core/thread_state.h"
#include "rush/graph/checksum.h"
#include "rush/graph/function.h"
#include "rush/graph/parser.h"
#include "rush/graph/text.h"

namespace rush::ir {
namespace {

using Tag = Datum::Tag;

static_assert(std::endian::native == std::endian::little, "the format is little-endian, and is read as it lies");

constexpr std::string_view kMagic = "\x89RUSH\r\n\x1a";
constexpr uint64_t kAlignment = 64;
constexpr uint64_t kLongestDescription = 256 << 20;
constexpr int64_t kMostModules = 1 << 20;
constexpr size_t kMostMethods = 1024;
constexpr uint64_t kPieceBytes = 1 << 20;

struct Header {
  std::string_view bytes() const { return {reinterpret_cast<const char*>(this), sizeof *this}; }
  uint64_t own_checksum() const { return checksum(bytes().substr(0, offsetof(Header, header_checksum))); }

  char magic[8];
  uint64_t version;
  uint64_t file_size;
  uint64_t description_size;
  uint64_t description_checksum;
  uint64_t reserved[2];
  uint64_t header_checksum;
};
static_assert(sizeof(Header) == kAlignment);

uint64_t aligned(uint64_t offset) { return (offset + kAlignment - 1) / kAlignment * kAlignment; }

std::string_view bytes_of(const Storage& storage) { return {storage->read(), static_cast<size_t>(storage->nbytes())}; }

Tensor as_bytes(const Storage& storage) {
  return Tensor::from_storage(storage, Layout::packed({storage->nbytes()}), DType::UInt8);
}

Storage storage_on(const Storage& storage, Device device) {
  if (storage->device() == device) return storage;
  const SuppressLayers unseen(keys::kOuterLayers | keys::kPython);
  return to(as_bytes(storage), TensorOptions(device)).storage();
}

std::string hexadecimal(uint64_t number) {
  std::string text;
  for (int shift = 60; shift >= 0; shift -= 4) text += "0123456789abcdef"[number >> shift & 15];
  return text;
}

/// Describes each thing once, after everything that it refers to.
class Writer final : Records {
 public:
  explicit Writer(const SavedModel& model) {
    check<ErrorKind::Type>(model.root.tag() == Tag::Object || model.root.tag() == Tag::Function,
                           "only a module or a function can be saved as a model");
    const int64_t root = number_of(model.root);
    for (const auto& [name, contents] : model.extra_files) {
      const Storage storage = StorageImpl::create(std::ssize(contents));
      std::ranges::copy(contents, storage->write());
      const int64_t bytes = add_bytes(storage);
      description_ += format("file {} @{}\n", quoted(name), bytes);
    }
    description_ += format("model @{}\n", root);
    check(description_.size() <= kLongestDescription, "a model's graphs and attributes may take at most {} bytes",
          kLongestDescription);
  }

  void write(FunctionRef<void(std::string_view)> sink) const {
    Header header{.version = kModelFormatVersion,
                  .file_size = sizeof(Header) + description_.size(),
                  .description_size = description_.size(),
                  .description_checksum = checksum(description_)};
    kMagic.copy(header.magic, kMagic.size());
    for (const Storage& blob : blobs_) header.file_size = aligned(header.file_size) + blob->nbytes();
    header.header_checksum = header.own_checksum();

    uint64_t position = 0;
    const auto put = [&](std::string_view piece) {
      if (!piece.empty()) sink(piece);
      position += piece.size();
    };
    put(header.bytes());
    put(description_);
    for (const Storage& blob : blobs_) {
      put(std::string(aligned(position) - position, '\0'));
      for (int64_t start = 0; start < blob->nbytes(); start += kPieceBytes)
        put(bytes_of(blob).substr(start, kPieceBytes));
    }
    check(position == header.file_size, "a tensor was resized while the model was being saved");
  }

 private:
  static constexpr int64_t kInProgress = -1;

  int64_t number_of(const Datum& datum) override {
    const Nesting nesting;
    if (const auto [known, is_new] = numbers_.emplace(datum.identity(), kInProgress); !is_new) {
      check(known->second != kInProgress, "a module that holds itself, or a recursive function, cannot be saved");
      return known->second;
    }
    described_.push_back(datum);
    if (datum.tag() == Tag::HostObject) {
      fail(
          "Could not export Python function call or object '{}'. A saved model runs without Python: remove the call, "
          "or mark the function with torch.jit.unused instead of torch.jit.ignore",
          datum.host_object().describe());
    }
    const std::string record = datum.is_tensor()            ? describe(datum.tensor())
                               : datum.tag() == Tag::Object ? describe(datum.object())
                                                            : describe(datum.function());
    return numbers_[datum.identity()] = add(record);
  }

  int64_t add(const std::string& record) {
    description_ += format("@{} = {}\n", record_count_, record);
    return record_count_++;
  }

  int64_t add_bytes(const Storage& storage) {
    const Storage& blob = blobs_.emplace_back(storage_on(storage, kCPU));
    return add(format("bytes {} {} \"{}\"", blob->nbytes(), hexadecimal(checksum(bytes_of(blob))), storage->device()));
  }

  std::string literal(const Datum& datum) { return to_text(datum, {.records = this}); }

  std::string describe(const Tensor& tensor) {
    check(!tensor.is_meta(), "a model with meta tensors cannot be saved: they have no values");
    check(!tensor.is_python_subclass(), "a model with sparse, quantized or other wrapper tensors cannot be saved");
    Tensor::from_storage(tensor.storage(), tensor.layout(), tensor.dtype());  // The storage may have shrunk.
    const auto [known, is_new] = numbers_.emplace(tensor.storage().get(), record_count_);
    if (is_new) add_bytes(tensor.storage());
    return format("tensor @{} {} {} {} {}{}{}{}", known->second, traits(tensor.dtype()).name, tensor.sizes(),
                  tensor.strides(), tensor.storage_offset(), tensor.requires_grad() ? " requires_grad" : "",
                  tensor.is_conj() ? " conjugate" : "", tensor.is_neg() ? " negative" : "");
  }

  std::string describe(const Object& object) {
    std::string text = format("object {} ", quoted(object.type().name())) + "{\n";
    for (const auto& [name, value, type, role] : object.slots()) {
      text += format("  {} {} : {} = {},\n", Object::kRoleNames[static_cast<int>(role)], spelled(name), type,
                     literal(value));
    }
    for (const Object::Slot& method : object.methods()) {
      text += format("  method {} = {},\n", spelled(method.name), literal(method.value));
    }
    return text + "}";
  }

  std::string describe(const Function& function) {
    verify(*function.graph());
    std::string defaults;
    for (const auto& [name, value] : function.defaults()) {
      defaults += format("{}{} = {}", defaults.empty() ? "" : ", ", spelled(name), literal(value));
    }
    return format("function {} ({})\n{}", quoted(function.name()), defaults,
                  to_text(*function.graph(), {.records = this}));
  }

  std::string description_;
  int64_t record_count_ = 0;
  std::vector<Storage> blobs_;
  std::unordered_map<const void*, int64_t> numbers_;
  Data described_;  // So that no address in `numbers_` is used again.
};

/// A file, or bytes in memory.
class Source {
 public:
  explicit Source(std::string_view bytes) : memory_(bytes), size_(bytes.size()) {}

  Source(const std::string& path, bool maps) : descriptor_(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
    check<ErrorKind::Value>(descriptor_.number >= 0 || errno != ENOENT, "The provided filename {} does not exist",
                            path);
    struct stat status = {};
    if (descriptor_.number < 0 || fstat(descriptor_.number, &status) != 0) fail_for_system(path);
    check<ErrorKind::Value>(S_ISREG(status.st_mode), "The provided filename {} is {}", path,
                            S_ISDIR(status.st_mode) ? "a directory" : "not a regular file");
    size_ = status.st_size;
    if (!maps || size_ == 0) return;
    void* pages = mmap(nullptr, size_, PROT_READ | PROT_WRITE, MAP_PRIVATE, descriptor_.number, 0);
    if (pages == MAP_FAILED) fail_for_system(path);
    mapping_ = make_ref<Mapping>(pages, size_);
  }

  uint64_t size() const { return size_; }

  /// What there is of these bytes.
  std::string text(uint64_t offset, uint64_t count) const {
    std::string bytes(std::min(count, size_ - std::min(offset, size_)), '\0');
    read(offset, bytes.size(), bytes.data());
    return bytes;
  }

  Storage storage(uint64_t offset, int64_t nbytes) const {
    if (mapping_ && nbytes > 0) {
      const auto release = [](void* mapping) { Ref<Mapping>::adopt(static_cast<Mapping*>(mapping)); };
      return StorageImpl::adopt(static_cast<char*>(mapping_->pages) + offset, nbytes, release, Ref(mapping_).leak());
    }
    Storage storage = StorageImpl::create(nbytes);
    read(offset, nbytes, storage->write());
    return storage;
  }

 private:
  struct Mapping : Counted {
    Mapping(void* pages, size_t size) : pages(pages), size(size) {}
    static void destroy(Mapping* mapping) noexcept {
      munmap(mapping->pages, mapping->size);
      delete mapping;
    }
    void* pages;
    size_t size;
  };

  struct Descriptor {
    explicit Descriptor(int number = -1) : number(number) {}
    ~Descriptor() {
      if (number >= 0) close(number);
    }
    Descriptor(const Descriptor&) = delete;
    Descriptor& operator=(const Descriptor&) = delete;
    int number;
  };

  [[noreturn]] static void fail_for_system(std::string_view subject) {
    fail("{} cannot be read: {}", subject, std::generic_category().message(errno));
  }

  void read(uint64_t offset, uint64_t count, char* destination) const {
    if (descriptor_.number < 0 && count > 0) memory_.copy(destination, count, offset);
    for (uint64_t done = 0; descriptor_.number >= 0 && done < count;) {
      const ssize_t got =
          pread(descriptor_.number, destination + done, count - done, static_cast<off_t>(offset + done));
      if (got < 0 && errno != EINTR) fail_for_system("the file");
      check(got != 0, "it became shorter while it was being read");
      done += std::max<ssize_t>(got, 0);
    }
  }

  std::string_view memory_;
  Descriptor descriptor_;
  Ref<Mapping> mapping_;
  uint64_t size_ = 0;
};

/// What to say of a file that does not start as ours do.
std::string identify(const Source& source) {
  constexpr uint64_t kLooked = 1 << 16;
  const std::string start = source.text(0, kLooked);
  const auto has = [](const std::string& text, std::string_view part) { return text.find(part) != std::string::npos; };
  constexpr char kCheckpoint[] =
      "is a checkpoint written by torch.save, which holds weights but no graph; read it with torch.load";
  if (start.empty()) return "is empty";
  if (start.starts_with("PK\3\4")) {
    const std::string names = source.text(source.size() - start.size(), kLooked);  // The end lists the members.
    if (has(names, "/constants.pkl")) {
      return "is a TorchScript archive written by PyTorch. To convert the model, save its weights under PyTorch with "
             "torch.save(torch.jit.load(path).state_dict(), 'weights.pt'). Then, under Rushlight, build the model from "
             "its Python class, call model.load_state_dict(torch.load('weights.pt')), script or trace it, and save it "
             "with torch.jit.save";
    }
    return has(start, "/data.pkl") ? kCheckpoint : "is a zip archive; if the model is inside, unpack it first";
  }
  if (start.starts_with("\x80\x02\x8a\x0a")) return kCheckpoint;
  if (start.starts_with("version https://git-lfs"))
    return "is a Git LFS pointer; fetch the real file with `git lfs pull`";
  if (const size_t first = start.find_first_not_of(" \t\r\n\xEF\xBB\xBF");
      first < start.size() && start[first] == '<') {
    return "is a web page, probably the error page of a failed download";
  }
  if (start.starts_with("\x1f\x8b")) return "is compressed with gzip; decompress it first";
  if (start.size() > 8 && start.compare(4, 5, "\0\0\0\0{", 5) == 0) {
    return "is a safetensors file, which holds weights but no graph";
  }
  if (start.find("RUSH") < 8) return "was changed on its way, probably by being treated as text";
  return "starts with " + quoted(start.substr(0, 16));
}

class Reader {
 public:
  Reader(const Source& source, const LoadOptions& options, std::string name)
      : source_(source), options_(options), name_(std::move(name)) {}

  SavedModel read() {
    const Header header = read_header();
    const std::string description = source_.text(sizeof header, header.description_size);
    check_intact(checksum(description) == header.description_checksum, "its description");
    position_ = sizeof header + description.size();
    try {
      Parser parser(description);
      return read_records(parser);
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::OutOfMemory || std::string_view(error.what()).starts_with(name_)) throw;
      fail("{} cannot be loaded: {}", name_, error.what());
    }
  }

 private:
  void check_intact(bool is_intact, std::string_view part) const {
    check(is_intact, "{} is damaged: {} is not what was saved", name_, part);
  }

  Header read_header() const {
    Header header = {};
    const std::string start = source_.text(0, sizeof header);
    if (start.empty() || !kMagic.starts_with(start.substr(0, kMagic.size()))) {
      fail("{} is not a model saved by Rushlight: it {}", name_, identify(source_));
    }
    check(start.size() == sizeof header, "{} is truncated: it has only {} bytes", name_, start.size());
    std::memcpy(&header, start.data(), sizeof header);
    check_intact(header.own_checksum() == header.header_checksum, "its header");
    check(header.version == kModelFormatVersion,
          "{} has format version {}, but this Rushlight reads only version {}; upgrade Rushlight to load it", name_,
          header.version, kModelFormatVersion);
    check(source_.size() >= header.file_size, "{} is truncated: it has {} of its {} bytes", name_, source_.size(),
          header.file_size);
    check(source_.size() == header.file_size, "{} is damaged: {} bytes follow its end", name_,
          source_.size() - header.file_size);
    check(header.description_size <= std::min(kLongestDescription, header.file_size - sizeof header),
          "{} cannot be loaded: its description claims {} bytes, more than the file or the limit of {}", name_,
          header.description_size, kLongestDescription);
    return header;
  }

  SavedModel read_records(Parser& parser) {
    SavedModel model;
    for (parser.records = records_; !parser.accept("model"); parser.records = records_) {
      if (parser.accept("file")) {
        std::string name = parser.string();
        Blob& blob = read_blob(parser);
        if (std::exchange(blob.is_file, true)) parser.reject("two extra files cannot share their bytes");
        model.extra_files.push_back({std::move(name), std::string(bytes_of(blob.on_cpu))});
        continue;
      }
      parser.expect("@");
      if (parser.integer() != records_.size()) parser.reject("records must be numbered in order");
      parser.expect("=");
      records_.push_back(read_record(parser));
    }
    model.root = parser.literal();
    if (model.root.tag() != Tag::Object && model.root.tag() != Tag::Function) parser.reject("this is not a model");
    parser.expect_end();
    check(position_ == source_.size(), "it has bytes that its description does not account for");
    return model;
  }

  Datum read_record(Parser& parser) {
    if (parser.accept("tensor")) return read_tensor(parser);
    if (parser.accept("object")) return read_object(parser);
    if (parser.accept("function")) return read_function(parser);
    parser.expect("bytes");
    read_bytes(parser);
    return {};
  }

  struct Blob {
    Storage on_cpu;
    Device device;
    Storage on_device;
    bool is_file = false;
  };

  /// Of a module and those below it. A shared one counts each time that it is held, since walks reach it that often.
  struct Tree {
    int64_t depth = 1;
    int64_t modules = 1;
  };

  void read_bytes(Parser& parser) {
    host.check_interrupt();
    const int64_t nbytes = parser.integer();
    const uint64_t start = aligned(position_);
    if (nbytes < 0 || start + nbytes > source_.size())
      parser.reject("these bytes would reach past the end of the file");
    const Storage storage = source_.storage(start, nbytes);
    const bool is_padded = source_.text(position_, start - position_).find_first_not_of('\0') == std::string::npos;
    check_intact(parser.word() == hexadecimal(checksum(bytes_of(storage))) && is_padded,
                 format("the data at byte {}", start));
    position_ = start + nbytes;
    blobs_[records_.size()] = {storage, options_.device.value_or(Device::parse(parser.string()))};
  }

  Blob& read_blob(Parser& parser) {
    parser.expect("@");
    const auto found = blobs_.find(parser.integer());
    if (found == blobs_.end()) parser.reject("this is not an earlier record of bytes");
    return found->second;
  }

  Datum read_tensor(Parser& parser) {
    Blob& blob = read_blob(parser);
    if (!blob.on_device) blob.on_device = storage_on(blob.on_cpu, blob.device);
    const std::string_view dtype_name = parser.word();
    const auto* traits = std::ranges::find(kDTypeTraits, dtype_name, &DTypeTraits::name);
    if (traits == std::end(kDTypeTraits)) parser.reject("this dtype is not known");
    const auto dtype = static_cast<DType>(traits - kDTypeTraits);
    const Layout layout{parser.integers(), parser.integers(), parser.integer()};
    if (layout.sizes.size() != layout.strides.size()) parser.reject("a tensor needs as many sizes as strides");
    const bool requires_grad = parser.accept("requires_grad");
    const KeySet conjugate = is_complex(dtype) && parser.accept("conjugate") ? keys::kConjugate : 0;
    const KeySet negative = parser.accept("negative") ? keys::kNegative : 0;
    const Tensor tensor =
        Tensor::from_storage(blob.on_device, layout, dtype).alias(layout, dtype, conjugate | negative);
    return requires_grad ? set_requires_grad(tensor) : tensor;
  }

  Datum read_object(Parser& parser) {
    const Type type = Type::object(parser.string());
    std::vector<Object::Slot> slots;
    std::vector<Object::Slot> methods;
    Tree tree;
    parser.expect("{");
    parser.read_list("}", [&] {
      const bool is_method = parser.accept("method");
      Object::Slot& slot = (is_method ? methods : slots).emplace_back();
      if (!is_method) slot.role = Object::parse_role(parser.word());
      slot.name = parser.name();
      if (!is_method) {
        parser.expect(":");
        slot.type = parser.type();
      }
      parser.expect("=");
      slot.value = parser.literal();
      if (is_method && slot.value.tag() != Tag::Function) parser.reject("a method must be a function");
      if (methods.size() > kMostMethods) parser.reject(format("a module may have at most {} methods", kMostMethods));
      if (slot.role == Object::Role::Module) {
        add_submodule(parser, slot.value, tree);
      } else if (slot.role >= Object::Role::Parameter && !slot.value.is_tensor() && !slot.value.is_none()) {
        parser.reject("a parameter or a buffer must be a tensor or None");
      }
    });
    auto object = make_ref<Object>(type, std::move(slots), std::move(methods));
    trees_[object.get()] = tree;
    return object;
  }

  void add_submodule(const Parser& parser, const Datum& submodule, Tree& tree) const {
    if (submodule.tag() != Tag::Object) parser.reject("a submodule must be an object");
    const Tree& branch = trees_.at(&submodule.object());
    tree = {std::max(tree.depth, branch.depth + 1), tree.modules + branch.modules};
    if (tree.depth > Nesting::kLimit) parser.reject(format("modules may be nested at most {} deep", Nesting::kLimit));
    if (tree.modules > kMostModules) parser.reject(format("a model may have at most {} modules", kMostModules));
  }

  static Datum read_function(Parser& parser) {
    std::string name = parser.string();
    std::vector<Function::Argument> defaults;
    parser.expect("(");
    parser.read_list(")", [&] {
      std::string parameter = parser.name();
      parser.expect("=");
      defaults.push_back({std::move(parameter), parser.literal()});
    });
    auto function = make_ref<Function>(std::move(name), parser.graph(), std::move(defaults));
    function->program();
    return function;
  }

  const Source& source_;
  const LoadOptions& options_;
  std::string name_;
  uint64_t position_ = 0;  // The end of what has been read.
  Data records_;
  std::unordered_map<int64_t, Blob> blobs_;
  std::unordered_map<const Object*, Tree> trees_;
};

}  // namespace

void write_model(const SavedModel& model, FunctionRef<void(std::string_view)> write) { Writer(model).write(write); }

SavedModel load_model(const std::string& path, const LoadOptions& options) {
  check<ErrorKind::Value>(path.find('\0') == std::string::npos, "embedded null byte");
  const Source source(path, options.maps_weights);
  return Reader(source, options, path).read();
}

SavedModel parse_model(std::string_view bytes, const LoadOptions& options) {
  const Source source(bytes);
  return Reader(source, options, "The file").read();
}

}  // namespace rush::ir
