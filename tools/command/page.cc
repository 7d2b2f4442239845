#include "tools/command/page.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include <absl/strings/str_replace.h>
#include <nlohmann/json.hpp>

#include "tools/command/signature.h"
#include "tools/command/system.h"

namespace axle {

// The page evaluates these formulas for the extents that its reader sets.
static void to_json(nlohmann::json& json, const Extent& extent) {
  json = extent.is_static() ? nlohmann::json(extent.constant()) : nlohmann::json(extent.to_string());
}

namespace lower::outline {

#define AXLE_TO_JSON(Type, ...)                                                       \
  static void to_json(nlohmann::json& nlohmann_json_j, const Type& nlohmann_json_t) { \
    NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(NLOHMANN_JSON_TO, __VA_ARGS__))          \
  }
AXLE_TO_JSON(Place, file, line)
AXLE_TO_JSON(Op, name, detail, type, operands, parent, has_body, is_loop, place)
AXLE_TO_JSON(Buffer, role, name, type, bytes, offset)
AXLE_TO_JSON(Loop, name, extent, role)
AXLE_TO_JSON(Step, kind, parent, place, formula, rounds, variable, length, loops, buffers, reads, writes, ops, kernel,
             tasks, bytes, operations)
AXLE_TO_JSON(Function, name, ops, extents, buffers, steps, workspace)
AXLE_TO_JSON(Kernel, name, threads, code)
#undef AXLE_TO_JSON

}  // namespace lower::outline

namespace command {
namespace {

using nlohmann::json;

constexpr std::string_view blank_page =
#include "page.html.inc"
    ;

// A .mlir file may name any path as a source, and pages get passed around. So only C++ and the model itself go in.
json text_of(const std::string& path, const Flags& flags) {
  constexpr std::array extensions = {".cc", ".cpp", ".cxx", ".h", ".hh", ".hpp", ".hxx", ".inc", ".inl", ".ipp"};
  const std::string extension = std::filesystem::path(path).extension();
  const bool is_source = std::ranges::count(extensions, extension) > 0 || std::ranges::count(flags.files, path) > 0;
  std::error_code error;
  const bool is_readable = std::filesystem::is_regular_file(path, error) && access(path.c_str(), R_OK) == 0;
  return is_source && is_readable && path.find('\0') == std::string::npos ? json(read_file(path)) : json();
}

// The tab of a kernel's code that opens first.
const char* tab_of(const Flags& flags) {
  constexpr std::array tabs = {"formula", "formula", "tiles", "kernels", "llvm", "asm", "ptx"};
  return tabs[static_cast<std::size_t>(flags.stage.value_or(lower::Stage::axle))];
}

}  // namespace

std::string as_page(const lower::outline::Outline& outline, const Flags& flags, const lower::Options& options) {
  json data = {{"model", outline.model},
               {"target", target_names[options.target]},
               {"variant", outline.variant},
               {"precision", options.precision == DType::i8 ? "int8" : name_of(options.precision)},
               {"tab", tab_of(flags)},
               {"files", json::array()},
               {"functions", outline.functions},
               {"kernels", outline.kernels}};
  for (const lower::outline::File& file : outline.files) {
    data["files"].push_back({{"name", file.name}, {"text", text_of(file.path, flags)}});
  }
  // Without a `<`, nothing in the data can end its script element or open a comment.
  const std::string text =
      absl::StrReplaceAll(data.dump(-1, ' ', false, json::error_handler_t::replace), {{"<", "\\u003c"}});
  return absl::StrReplaceAll(std::string(blank_page), {{"{{data}}", text}});
}

}  // namespace command
}  // namespace axle
