// Registration, printing and parsing of the axle dialect.
#include "lower/dialect/axle.h"

#include <algorithm>

#include <axle/infer.h>
#include <axle/limits.h>
#include <llvm/ADT/TypeSwitch.h>
#include <llvm/Support/Path.h>
#include <mlir/IR/Builders.h>
#include <mlir/IR/DialectImplementation.h>

llvm::hash_code axle::hash_value(const Extent& extent) {
  return extent.is_static() ? llvm::hash_value(extent.constant()) : llvm::hash_value(extent.to_string());
}

llvm::hash_code axle::hash_value(const TensorType& type) {
  llvm::hash_code hash = llvm::hash_value(type.dtype);
  for (const Dim& dim : type.dims) hash = llvm::hash_combine(hash, dim.name, dim.size());
  return hash;
}

#include "lower/dialect/axle_dialect.cc.inc"
#define GET_TYPEDEF_CLASSES
#include "lower/dialect/axle_types.cc.inc"
#define GET_ATTRDEF_CLASSES
#include "lower/dialect/axle_attrs.cc.inc"
#define GET_OP_CLASSES
#include "lower/dialect/axle_ops.cc.inc"

namespace axle::ir {
namespace {

using mlir::AsmParser;
using mlir::ParseResult;

// Prints `!f32_batch_token` for a type, which keeps a line short and its axis names in sight.
struct TypeAliases : mlir::OpAsmDialectInterface {
  using OpAsmDialectInterface::OpAsmDialectInterface;

  AliasResult getAlias(mlir::Type type, llvm::raw_ostream& out) const override {
    const auto named = mlir::dyn_cast<NamedType>(type);
    if (!named) return AliasResult::NoAlias;
    out << name_of(named.getValue().dtype) << "_";
    if (named.getValue().dims.empty()) out << "scalar";
    llvm::interleave(named.getValue().dims, out, [&](const Dim& dim) { out << dim.name; }, "_");
    return AliasResult::FinalAlias;
  }
};

class ExtentParser {
 public:
  ExtentParser(AsmParser& parser, llvm::StringRef axis) : parser_(parser), axis_(axis) {}

  ParseResult sum(Extent& result, int depth) {
    if (depth > limits::nesting) return fail("the extent is nested too deeply");
    result = 0;
    do {
      Extent product = 1;
      do {
        Extent next;
        if (factor(next, depth)) return mlir::failure();
        product = product * next;
      } while (succeeded(parser_.parseOptionalStar()));
      result = result + product;
    } while (succeeded(parser_.parseOptionalPlus()));
    return mlir::success();
  }

 private:
  ParseResult fail(llvm::StringRef message) { return parser_.emitError(parser_.getCurrentLocation(), message); }

  ParseResult number(std::int64_t& value) {
    if (parser_.parseInteger(value)) return mlir::failure();
    return value < 0 ? fail("an extent cannot be negative") : mlir::success();
  }

  ParseResult factor(Extent& result, int depth) {
    llvm::StringRef function;
    std::int64_t value = 0;
    if (failed(parser_.parseOptionalKeyword(&function, {"up_to", "ceil_div", "min", "max", "excess"}))) {
      if (number(value)) return mlir::failure();
      result = value;
      return mlir::success();
    }
    if (parser_.parseLParen()) return mlir::failure();
    if (function == "up_to") {
      llvm::StringRef origin = axis_;
      if (succeeded(parser_.parseOptionalKeyword(&origin)) && parser_.parseComma()) return mlir::failure();
      if (!is_identifier(origin)) return fail("expected the name of an input's axis");
      if (number(value)) return mlir::failure();
      result = Extent::dynamic(origin, value);
      return parser_.parseRParen();
    }
    Extent a;
    Extent b;
    if (sum(a, depth + 1) || parser_.parseComma() || sum(b, depth + 1)) return mlir::failure();
    if (function == "ceil_div" && b.least() == 0) return fail("the divisor may be zero");
    result = function == "min"      ? Extent::min(a, b)
             : function == "max"    ? Extent::max(a, b)
             : function == "excess" ? Extent::excess(a, b)
                                    : Extent::ceil_div(a, b);
    return parser_.parseRParen();
  }

  AsmParser& parser_;
  llvm::StringRef axis_;
};

template <class Attr, class Enum, class Table>
mlir::Attribute parse_enum(AsmParser& parser, const Table& table) {
  llvm::StringRef keyword;
  if (parser.parseKeyword(&keyword)) return {};
  for (std::size_t i = 0; i < table.size(); ++i) {
    if (name_of(static_cast<Enum>(i)) == std::string_view(keyword)) {
      return Attr::get(parser.getContext(), static_cast<Enum>(i));
    }
  }
  parser.emitError(parser.getCurrentLocation()) << "unknown op '" << keyword << "'";
  return {};
}

void add_dynamic(std::vector<Extent>& extents, const Extent& extent) {
  if (!extent.is_static() && !llvm::is_contained(extents, extent)) extents.push_back(extent);
}

}  // namespace

void AxleDialect::initialize() {
  addTypes<NamedType>();
  addAttributes<ExtentAttr, ScalarOpAttr, ReductionAttr>();
  addOperations<
#define GET_OP_LIST
#include "lower/dialect/axle_ops.cc.inc"  // NOLINT(readability-duplicate-include)
      >();
  addInterfaces<TypeAliases>();
}

ParseResult parse_extent(AsmParser& parser, llvm::StringRef axis, Extent& extent) {
  return ExtentParser(parser, axis).sum(extent, 0);
}

mlir::Type NamedType::parse(AsmParser& parser) {
  const llvm::SMLoc start = parser.getCurrentLocation();
  llvm::StringRef word;
  if (parser.parseLess() || parser.parseKeyword(&word)) return {};
  const std::optional<DType> dtype = dtype_named(word);
  if (!dtype) {
    parser.emitError(start) << "unknown element type '" << word << "'";
    return {};
  }
  TensorType type = {*dtype, {}};
  while (succeeded(parser.parseOptionalComma())) {
    Extent extent;
    if (parser.parseKeyword(&word) || parser.parseEqual() || parse_extent(parser, word, extent)) return {};
    type.dims.push_back({word.str(), extent});
  }
  if (parser.parseGreater()) return {};
  if (const Inferred checked = infer_leaf(type); const auto* error = std::get_if<TypeError>(&checked)) {
    parser.emitError(start) << name_of(error->kind) << ": " << error->message;
    return {};
  }
  return get(parser.getContext(), type);
}

void NamedType::print(mlir::AsmPrinter& printer) const {
  printer << "<" << name_of(getValue().dtype);
  for (const Dim& dim : getValue().dims) printer << ", " << to_string(dim);
  printer << ">";
}

mlir::Attribute ExtentAttr::parse(AsmParser& parser, mlir::Type /*type*/) {
  Extent extent;
  if (parser.parseLess() || parse_extent(parser, "", extent) || parser.parseGreater()) return {};
  return get(parser.getContext(), extent);
}

void ExtentAttr::print(mlir::AsmPrinter& printer) const { printer << "<" << getValue().to_string() << ">"; }

mlir::Attribute ScalarOpAttr::parse(AsmParser& parser, mlir::Type /*type*/) {
  return parse_enum<ScalarOpAttr, ScalarOp>(parser, scalar_ops);
}

void ScalarOpAttr::print(mlir::AsmPrinter& printer) const { printer << name_of(getValue()); }

mlir::Attribute ReductionAttr::parse(AsmParser& parser, mlir::Type /*type*/) {
  return parse_enum<ReductionAttr, Reduction>(parser, reduction_names);
}

void ReductionAttr::print(mlir::AsmPrinter& printer) const { printer << name_of(getValue()); }

std::vector<std::string_view> names_in(mlir::ArrayAttr axes) {
  std::vector<std::string_view> names;
  for (const llvm::StringRef name : axes.getAsValueRange<mlir::StringAttr>()) names.emplace_back(name);
  return names;
}

std::vector<Dim> dims_not_in(const TensorType& a, const TensorType& b) {
  std::vector<Dim> dims;
  std::ranges::copy_if(a.dims, std::back_inserter(dims), [&](const Dim& dim) { return b.find(dim.name) == nullptr; });
  return dims;
}

Dim dim_named(const TensorType& type, std::string_view name) {
  const Dim* dim = type.find(name);
  return dim != nullptr ? *dim : Dim{std::string(name), 0};
}

std::vector<Dim> dims_named(const TensorType& type, mlir::ArrayAttr names) {
  std::vector<Dim> dims;
  for (const std::string_view name : names_in(names)) dims.push_back(dim_named(type, name));
  return dims;
}

std::vector<Extent> state_extents(mlir::ModuleOp module) {
  std::vector<Extent> extents;
  for (WeightOp weight : module.getOps<WeightOp>()) {
    for (const Dim& dim : weight.getType().getValue().dims) add_dynamic(extents, dim.extent);
  }
  return extents;
}

bool follows_shard_part(const Extent& extent) {
  return llvm::any_of(extent.variables(), [](const Extent& variable) { return variable == shard_part(variable); });
}

std::vector<Extent> input_extents(FuncOp function) {
  std::vector<Extent> extents;
  for (InputOp input : function.getOps<InputOp>()) {
    for (const Dim& dim : type_of(input).dims) add_dynamic(extents, dim.extent);
  }
  if (const auto whole = function->getAttrOfType<ExtentAttr>(sharded_attribute)) {
    add_dynamic(extents, whole.getValue());
    add_dynamic(extents, shard_start(whole.getValue()));
  }
  return extents;
}

std::vector<Extent> dynamic_extents(FuncOp function) {
  std::vector<Extent> extents = input_extents(function);
  for (const Extent& extent : state_extents(function.getParentOp())) add_dynamic(extents, extent);
  return extents;
}

NextOp ScanOp::next() { return mlir::cast<NextOp>(getBody()->back()); }
mlir::ResultRange ScanOp::finals() { return getResults().take_front(next().getCarries().size()); }
mlir::ResultRange ScanOp::stacks() { return getResults().drop_front(next().getCarries().size()); }

Extent step_position(ScanOp scan) {
  std::string name = "step.";
  for (auto outer = scan->getParentOfType<ScanOp>(); outer; outer = outer->getParentOfType<ScanOp>()) name += "step.";
  return Extent::dynamic(name + "position", scan.getExtent().bound());
}

ScanOp scan_of_position(mlir::Value value) {
  auto position = value.getDefiningOp<PositionOp>();
  return position ? position.getParentOp() : nullptr;
}

std::string source_of(mlir::Location location) {
  const auto place = location->findInstanceOf<mlir::FileLineColLoc>();
  if (!place) return "unknown";
  return (llvm::sys::path::filename(place.getFilename().getValue()) + ":" + llvm::Twine(place.getLine())).str();
}

}  // namespace axle::ir
