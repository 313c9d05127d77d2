#include "rush/graph/model.h"

#include "rush/core/thread_state.h"
#include "rush/graph/function.h"

namespace rush {

Model Model::load(const std::string& path, const LoadOptions& options) { return Model(ir::load_model(path, options)); }

Model Model::from_bytes(std::string_view bytes, const LoadOptions& options) {
  return Model(ir::parse_model(bytes, options));
}

Datum Model::call(std::string_view method, Span<Datum> arguments) const {
  const NoGrad no_grad;
  const Datum& root = saved_.root;
  if (root.tag() == Datum::Tag::Function) {
    check(method == "forward", "this model is the function {}(), and has no method '{}'", root.function().name(),
          method);
    return root.function().call(arguments);
  }
  ir::Data with_module{root};
  with_module.append(arguments);
  return root.object().method(method).call(std::move(with_module));
}

Datum Model::attribute(std::string_view path) const {
  Datum value = saved_.root;
  for (size_t dot = 0; dot != std::string_view::npos; path.remove_prefix(dot + 1)) {
    dot = path.find('.');
    value = value.object().at(path.substr(0, dot)).value;
  }
  return value;
}

const std::string& Model::extra_file(std::string_view name) const {
  for (const ir::ExtraFile& file : saved_.extra_files) {
    if (file.name == name) return file.contents;
  }
  fail("the model was saved without an extra file named '{}'", name);
}

}  // namespace rush
