// Spells nests, and the scalars of launch programs, the way that people write formulas.
#include <llvm/ADT/SmallVectorExtras.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/ADT/StringSet.h>
#include <llvm/ADT/TypeSwitch.h>
#include <llvm/Support/Format.h>

#include "lower/outline/outliner.h"

namespace axle::lower {
namespace {

using mlir::Value;

// A longer expression gets a statement of its own.
constexpr std::size_t longest_inline = 44;

enum class Binding : std::uint8_t { logical, comparison, sum, product, whole };

struct Expression {
  std::string within(Binding least) const { return binding < least ? "(" + text + ")" : text; }

  std::string text;
  Binding binding = Binding::whole;
};

Binding binding_of(llvm::StringRef sign) {
  if (sign == "&&" || sign == "||") return Binding::logical;
  if (sign == "+" || sign == "-") return Binding::sum;
  return sign == "*" || sign == "/" || sign == "%" ? Binding::product : Binding::comparison;
}

Expression spell(const Extent& extent) {
  return {extent.to_string(), extent.is_static() || !extent.origin().empty() ? Binding::whole : Binding::sum};
}

Expression spell(mlir::TypedAttr constant) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  if (const auto real = mlir::dyn_cast<mlir::FloatAttr>(constant)) {
    stream << llvm::format("%g", real.getValueAsDouble());
  } else if (const auto truth = mlir::dyn_cast<mlir::BoolAttr>(constant)) {
    stream << (truth.getValue() ? "true" : "false");
  } else {
    stream << mlir::cast<mlir::IntegerAttr>(constant).getValue().getSExtValue();
  }
  return {text};
}

class Speller {
 public:
  explicit Speller(llvm::SetVector<Value>& buffers) : buffers_(buffers) {}

  std::string statements(mlir::Operation* nest) && {
    if (nest->getNumRegions() == 0) return call(nest->getName().stripDialect(), nest->getOperands()).text + "\n";
    for (mlir::Operation& op : nest->getRegion(0).front()) {
      if (auto axis = mlir::dyn_cast<tile::AxisOp>(op)) {
        declare(axis);
      } else if (auto write = mlir::dyn_cast<tile::WriteOp>(op)) {
        if (write.getCondition()) text_ += "if " + of(write.getCondition()).text + ": ";
        text_ += element(write.getBuffer(), write.getIndices(), write.getStrides()) + " = ";
        text_ += of(write.getValue()).text + "\n";
      } else if (op.getNumResults() > 0) {
        define(&op);
      }
    }
    return std::move(text_);
  }

  Expression of(Value value) {
    if (const auto known = known_.find(value); known != known_.end()) return known->second;
    if (mlir::isa<tile::BufferType>(value.getType())) {
      if (value.getDefiningOp<tile::FaultOp>()) return {"fault"};
      buffers_.insert(value);
      return {"$" + std::to_string(llvm::find(buffers_, value) - buffers_.begin())};
    }
    return value.getDefiningOp() ? expression(value.getDefiningOp()) : Expression{"round"};
  }

 private:
  void declare(tile::AxisOp axis) {
    std::string name = axis.getName().str();
    while (!axes_.insert(name).second) name += "'";
    text_ += "for " + name + " < " + axis.getExtent().to_string();
    if (const auto chunk = axis.getChunk(); chunk && axis.getPart())
      text_ += ", in run " + of(axis.getPart()).text + " of " + chunk->to_string();
    if (axis.getLimit()) text_ += ", below " + of(axis.getLimit()).text;
    text_ += "\n";
    known_[axis] = {name};
  }

  // A read stays where it is used only if no write can come between.
  void define(mlir::Operation* op) {
    const Expression value = expression(op);
    const auto is_plain = [&](mlir::OpOperand& operand) { return !of(operand.get()).text.starts_with("$"); };
    const bool is_tiny = value.text.size() < 12 && llvm::all_of(op->getOpOperands(), is_plain);
    const bool is_used_once = op->hasOneUse() && value.text.size() <= longest_inline && !may_be_overwritten(op);
    if (op->getNumOperands() == 0 || (!mlir::isa<tile::FoldOp, tile::RunningSumOp>(op) && (is_tiny || is_used_once))) {
      known_[op->getResult(0)] = value;
      return;
    }
    llvm::ListSeparator comma;
    for (const Value result : op->getResults()) {
      known_[result] = {"v" + std::to_string(variables_++)};
      text_ += llvm::StringRef(comma).str() + known_[result].text;
    }
    text_ += " = " + value.text + "\n";
  }

  static bool may_be_overwritten(mlir::Operation* op) {
    auto read = mlir::dyn_cast<tile::ReadOp>(op);
    return read && llvm::any_of(op->getBlock()->getOps<tile::WriteOp>(),
                                [&](tile::WriteOp write) { return write.getBuffer() == read.getBuffer(); });
  }

  std::string list(mlir::ValueRange values) {
    return llvm::join(llvm::map_to_vector(values, [&](Value value) { return of(value).text; }), ", ");
  }
  Expression call(llvm::StringRef name, mlir::ValueRange arguments) {
    return {name.str() + "(" + list(arguments) + ")"};
  }

  std::string element(Value buffer, mlir::ValueRange indices, mlir::ArrayAttr strides) {
    llvm::SmallVector<std::string> terms;
    for (const auto [index, attribute] : llvm::zip(indices, strides)) {
      const Extent stride = tile::extent_in(attribute);
      if (stride == 1) {
        terms.push_back(of(index).within(Binding::sum));
      } else {
        const std::string factor = of(index).within(Binding::product);
        terms.push_back((factor == "1" ? "" : factor + " * ") + spell(stride).within(Binding::product));
      }
    }
    return of(buffer).text + "[" + (terms.empty() ? "0" : llvm::join(terms, " + ")) + "]";
  }

  Expression expression(tile::MapOp map) {
    const mlir::ValueRange inputs = map.getInputs();
    if (map.getKind() == ScalarOp::cast) {
      const bool is_plain = inputs[0].getType() == map.getType() || inputs[0].getDefiningOp<tile::ConstantOp>();
      return is_plain ? of(inputs[0]) : call(name_of(tile::dtype_of(map)), inputs);
    }
    llvm::StringRef sign = info_of(map.getKind()).spelling;
    if (!sign.consume_front("operator")) return call(sign, inputs);
    if (inputs.size() == 1) return {sign.str() + of(inputs[0]).within(Binding::whole)};
    const Binding binding = binding_of(sign);
    const auto tighter = static_cast<Binding>(static_cast<int>(binding) + 1);
    const std::string left = of(inputs[0]).within(binding < Binding::sum ? tighter : binding);
    return {left + " " + sign.str() + " " + of(inputs[1]).within(tighter), binding};
  }

  Expression expression(mlir::Operation* op) {
    return llvm::TypeSwitch<mlir::Operation*, Expression>(op)
        .Case([&](tile::ConstantOp constant) { return spell(constant.getValue()); })
        .Case([&](tile::ExtentOp extent) { return spell(extent.getExtent()); })
        .Case([&](tile::NumberOp number) { return spell(Extent(static_cast<std::int64_t>(number.getValue()))); })
        .Case([&](tile::MapOp map) { return expression(map); })
        .Case([&](tile::ReadOp read) {
          return Expression{element(read.getBuffer(), read.getIndices(), read.getStrides())};
        })
        .Case([&](tile::FoldOp fold) {
          const std::string axes = fold.getAxes().empty() ? "" : " over " + list(fold.getAxes());
          return Expression{call(fold.getReducer(), fold.getInputs()).text + axes};
        })
        .Default([&](mlir::Operation*) { return call(op->getName().stripDialect(), op->getOperands()); });
  }

  llvm::SetVector<Value>& buffers_;
  llvm::DenseMap<Value, Expression> known_;
  llvm::StringSet<> axes_;
  int variables_ = 0;
  std::string text_;
};

}  // namespace

std::string formula_of(mlir::Operation* nest, llvm::SetVector<Value>& buffers) {
  return Speller(buffers).statements(nest);
}

std::string formula_of(Value value) {
  llvm::SetVector<Value> buffers;
  return Speller(buffers).of(value).text;
}

}  // namespace axle::lower
