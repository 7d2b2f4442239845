// The part of an outline that comes from the axle dialect. It reads ops by their attributes and regions, so a new op
// needs nothing here.
#include <llvm/ADT/SmallVectorExtras.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/ADT/TypeSwitch.h>
#include <llvm/Support/Format.h>
#include <llvm/Support/FormatVariadic.h>
#include <llvm/Support/JSON.h>
#include <llvm/Support/Path.h>

#include "lower/outline/outliner.h"

namespace axle::lower {
namespace {

std::string text_of(mlir::Attribute attribute) {
  return llvm::TypeSwitch<mlir::Attribute, std::string>(attribute)
      .Case([](mlir::StringAttr text) { return as_utf8(text); })
      .Case([](mlir::ArrayAttr list) { return llvm::join(llvm::map_to_vector(list, text_of), ", "); })
      .Case([](mlir::IntegerAttr number) { return std::to_string(number.getValue().getSExtValue()); })
      .Case([](mlir::FloatAttr number) {
        std::string text;
        llvm::raw_string_ostream(text) << llvm::format("%g", number.getValueAsDouble());
        return text;
      })
      .Case<ir::ScalarOpAttr, ir::ReductionAttr>([](auto kind) { return std::string(name_of(kind.getValue())); })
      .Case([](ir::ExtentAttr extent) { return extent.getValue().to_string(); })
      .Case([](mlir::UnitAttr) { return ""; })
      .Default([](mlir::Attribute other) { return llvm::formatv("{0}", other).str(); });
}

std::string types_of(mlir::ValueRange values) {
  const auto text = [](mlir::Value value) { return ir::type_of(value).to_string(); };
  return llvm::join(llvm::map_to_vector(values, text), ", ");
}

outline::Op describe(mlir::Operation* op) {
  outline::Op described;
  described.name = op->getName().stripDialect();
  described.type = op->getNumResults() > 0 ? types_of(op->getResults()) : types_of(op->getOperands());
  described.has_body = op->getNumRegions() > 0;
  described.is_loop = described.has_body && !mlir::isa<ir::CompositeOp>(op);
  llvm::SmallVector<std::string> details;
  for (const mlir::NamedAttribute attribute : op->getAttrDictionary()) {
    const llvm::StringRef key = attribute.getName();
    if (key == "bytes" || key == "operandSegmentSizes") continue;
    const std::string text = text_of(attribute.getValue());
    if (key == "kind" || (key == "name" && described.has_body)) {
      described.name = text;
    } else if (key == "name" || key == "value" || key == "extent") {
      details.push_back(text);
    } else if (mlir::isa<mlir::UnitAttr>(attribute.getValue())) {
      details.push_back(key.str());
    } else if (!text.empty()) {
      details.push_back((key == "axes" ? "over" : key == "axis" ? "along" : key.str()) + " " + text);
    }
  }
  described.detail = llvm::join(details, "; ");
  return described;
}

}  // namespace

std::string as_utf8(llvm::StringRef text) { return llvm::json::isUTF8(text) ? text.str() : llvm::json::fixUTF8(text); }

Outliner::Outliner(mlir::ModuleOp module) {
  outline_.model = module.getName().value_or("");
  for (ir::WeightOp weight : module.getOps<ir::WeightOp>()) weights_[weight.getName()] = weight;
  for (ir::FuncOp op : module.getOps<ir::FuncOp>()) {
    outline::Function& function = outline_.functions.emplace_back();
    function.name = op.getName();
    function.extents = ir::dynamic_extents(op);
    read_ops(*op.getBody(), outline::none, function);
  }
}

mlir::Location Outliner::mark(mlir::Operation* op) {
  op->setLoc(mlir::NameLoc::get(mlir::StringAttr::get(op->getContext(), llvm::Twine(marks_++)), op->getLoc()));
  return op->getLoc();
}

outline::Place Outliner::place_of(mlir::Location location) {
  const auto place = location->findInstanceOf<mlir::FileLineColLoc>();
  if (!place) return {};
  const auto [entry, is_new] = files_.try_emplace(place.getFilename(), std::ssize(outline_.files));
  if (is_new)
    outline_.files.push_back({place.getFilename().str(), as_utf8(llvm::sys::path::filename(place.getFilename()))});
  return {entry->second, place.getLine()};
}

void Outliner::read_ops(mlir::Block& block, int parent, outline::Function& function) {
  const auto add = [&](outline::Op op, mlir::ValueRange operands, mlir::ValueRange results, mlir::Location location) {
    const auto number = static_cast<int>(function.ops.size());
    for (const mlir::Value operand : operands) op.operands.push_back(values_.at(operand));
    for (const mlir::Value result : results) values_[result] = number;
    op.parent = parent;
    op.place = place_of(location);
    function.ops.push_back(std::move(op));
    return number;
  };
  mlir::Operation* owner = block.getParentOp();
  for (const mlir::BlockArgument argument : block.getArguments()) {
    mlir::ValueRange from = owner->getOperands();
    if (argument.getArgNumber() < from.size()) from = from.slice(argument.getArgNumber(), 1);
    outline::Op op;
    op.name = "argument";
    op.detail = std::to_string(argument.getArgNumber());
    op.type = types_of(argument);
    add(std::move(op), from, argument, owner->getLoc());
  }
  for (mlir::Operation& op : block) {
    const bool ends_body = op.hasTrait<mlir::OpTrait::IsTerminator>();
    // A formula's result is simply that of its last op.
    if (ends_body && mlir::isa<ir::CompositeOp>(owner) && op.getOperand(0).getParentBlock() == &block) {
      values_[owner->getResult(0)] = values_.lookup(op.getOperand(0));
      continue;
    }
    outline::Op described = describe(&op);
    if (auto param = mlir::dyn_cast<ir::ParamOp>(op); param && weights_.lookup(param.getName()).getState())
      described.name = "state";
    const mlir::ValueRange operands = described.has_body ? mlir::ValueRange() : op.getOperands();
    const int number = add(std::move(described), operands, (ends_body ? owner : &op)->getResults(), op.getLoc());
    ops_[mark(&op)] = number;
    for (mlir::Region& region : op.getRegions()) {
      for (mlir::Block& body : region) read_ops(body, number, function);
    }
  }
}

}  // namespace axle::lower
