#include "lower/import.h"

#include <axle/infer.h>
#include <mlir/IR/Builders.h>

namespace axle::lower {
namespace {

using graph::NodeId;
using mlir::Value;

mlir::Location location_of(mlir::MLIRContext* context, const graph::Source& source) {
  return mlir::FileLineColLoc::get(context, source.file, source.line, source.column);
}

std::vector<bool> needed_nodes(const graph::Graph& graph, const graph::Function& function) {
  std::vector<bool> needed(graph.nodes.size());
  for (const NodeId input : function.inputs) needed[input] = true;
  for (const graph::Output& output : function.outputs) needed[output.value] = true;
  for (const graph::Update& update : function.updates) needed[update.value] = true;
  for (std::size_t id = needed.size(); id-- > 0;) {
    if (!needed[id]) continue;
    for (const NodeId operand : graph.nodes[id].operands) needed[operand] = true;
    if (const auto* composite = std::get_if<graph::Composite>(&graph.nodes[id].op)) needed[composite->result] = true;
  }
  return needed;
}

// Creates the op of one node.
struct NodeImporter {
  mlir::ImplicitLocOpBuilder& b;
  ir::NamedType type;
  mlir::ValueRange operands;

  mlir::ArrayAttr names(const std::vector<std::string>& axes) const {
    return b.getStrArrayAttr(llvm::to_vector_of<llvm::StringRef>(axes));
  }

  mlir::Attribute number(const graph::Full& full) const {
    if (const auto* real = std::get_if<double>(&full.value)) return b.getF64FloatAttr(*real);
    return b.getI64IntegerAttr(std::get<std::int64_t>(full.value));
  }

  Value operator()(const graph::Input& op) const { return ir::InputOp::create(b, type, op.name); }
  Value operator()(const graph::Param& op) const { return ir::ParamOp::create(b, type, op.name); }
  Value operator()(const graph::Full& op) const { return ir::FullOp::create(b, type, number(op)); }
  Value operator()(const graph::Constant& op) const { return ir::ConstantOp::create(b, type, op.bytes); }
  Value operator()(graph::Iota /*op*/) const { return ir::IotaOp::create(b, type); }
  Value operator()(const graph::ExtentOf& op) const { return ir::ExtentOp::create(b, type, op.extent); }
  Value operator()(graph::Map op) const { return ir::MapOp::create(b, type, op.op, operands); }
  Value operator()(const graph::Reduce& op) const {
    return ir::ReduceOp::create(b, type, op.reduction, operands[0], names(op.axes));
  }
  Value operator()(const graph::Dot& op) const {
    return ir::DotOp::create(b, type, operands[0], operands[1], names(op.axes), op.skips_zeros);
  }
  Value operator()(const graph::Gather& op) const {
    return ir::GatherOp::create(b, type, operands[0], operands[1], op.axis);
  }
  Value operator()(const graph::Scatter& op) const {
    const llvm::SmallVector<llvm::StringRef> over(op.over.begin(), op.over.end());
    return ir::ScatterOp::create(b, type, operands[0], operands[1], operands[2], op.axis, b.getStrArrayAttr(over),
                                 op.adds);
  }
  Value operator()(const graph::Cumsum& op) const { return ir::CumsumOp::create(b, type, operands[0], op.axis); }
  Value operator()(const graph::TopK& op) const { return ir::TopKOp::create(b, type, operands[0], op.axis, op.best); }
  Value operator()(const graph::Write& op) const {
    return ir::WriteOp::create(b, type, operands[0], operands[1], operands[2], op.axis);
  }
  Value operator()(const graph::Concat& op) const { return ir::ConcatOp::create(b, type, operands, op.axis); }
  Value operator()(const graph::Slice& op) const {
    return ir::SliceOp::create(b, type, operands[0], operands[1], op.axis);
  }
  Value operator()(const graph::Split& op) const {
    return ir::SplitOp::create(b, type, operands[0], op.axis, names(op.parts));
  }
  Value operator()(const graph::Merge& op) const {
    return ir::MergeOp::create(b, type, operands[0], op.axis, names(op.parts));
  }
  Value operator()(const graph::Window& op) const {
    const auto& [stride, dilation, before, after] = op.slide;
    return ir::WindowOp::create(b, type, operands[0], op.axis, op.tap, stride, dilation, before, after,
                                number(op.fill));
  }
  Value operator()(graph::Rename /*op*/) const { return ir::RenameOp::create(b, type, operands[0]); }
  Value operator()(graph::Order /*op*/) const { return ir::OrderOp::create(b, type, operands[0]); }
  Value operator()(graph::Broadcast /*op*/) const { return ir::BroadcastOp::create(b, type, operands[0]); }
  Value operator()(graph::Grad /*op*/) const { return ir::GradOp::create(b, type, operands[0], operands[1]); }
  Value operator()(const graph::Position& /*op*/) const { return ir::PositionOp::create(b, type); }
  Value operator()(graph::Carry /*op*/) const { return ir::CarryOp::create(b, type, operands[0]); }
  // These have no op with one result.
  Value operator()(graph::Scan /*op*/) const { return {}; }
  Value operator()(graph::ScanResult /*op*/) const { return {}; }
  Value operator()(const graph::Composite& op) const { return ir::CompositeOp::create(b, type, op.name, operands); }
};

ir::ScanOp import_scan(mlir::ImplicitLocOpBuilder& b, const graph::Position& position, std::size_t carries,
                       mlir::ValueRange operands, std::unique_ptr<mlir::Block> body) {
  const mlir::ValueRange stacked = operands.drop_front(2 * carries);
  auto types = llvm::to_vector(operands.take_front(carries).getTypes());
  for (const Value y : stacked) {
    const Inferred stack = infer_scan_stack(ir::type_of(y), position.along);
    types.push_back(ir::NamedType::get(b.getContext(), std::get<TensorType>(stack)));
  }
  auto scan = ir::ScanOp::create(b, types, position.along.name, position.along.extent, position.reverse);
  scan.getRegion().push_back(body.release());
  b.setInsertionPointToEnd(scan.getBody());
  ir::NextOp::create(b, operands.take_front(carries), operands.slice(carries, carries), stacked);
  return scan;
}

void import_function(const graph::Graph& graph, const graph::Function& function, mlir::Block* body,
                     mlir::MLIRContext* context) {
  mlir::ImplicitLocOpBuilder b(mlir::UnknownLoc::get(context), context);
  const std::vector<bool> needed = needed_nodes(graph, function);
  std::vector<Value> values(graph.nodes.size());
  llvm::DenseMap<NodeId, ir::ScanOp> scans;
  // The bodies of the composites and scans that are still to come.
  llvm::DenseMap<NodeId, std::unique_ptr<mlir::Block>> bodies;
  const auto body_of = [&](NodeId owner) {
    if (owner == graph::no_node) return body;
    std::unique_ptr<mlir::Block>& block = bodies[owner];
    if (!block) block = std::make_unique<mlir::Block>();
    return block.get();
  };
  for (NodeId id = 0; id < std::ssize(graph.nodes); ++id) {
    if (!needed[id]) continue;
    const graph::Node& node = graph.nodes[id];
    const auto operands = llvm::map_to_vector(node.operands, [&](NodeId operand) { return values[operand]; });
    b.setLoc(location_of(context, node.source));
    b.setInsertionPointToEnd(body_of(node.composite != graph::no_node ? node.composite : node.loop));
    values[id] = std::visit(NodeImporter{b, ir::NamedType::get(context, node.type), operands}, node.op);
    if (const auto* composite = std::get_if<graph::Composite>(&node.op)) {
      b.setInsertionPointToEnd(body_of(id));
      ir::YieldOp::create(b, values[composite->result]);
      values[id].getDefiningOp()->getRegion(0).push_back(bodies[id].release());
    } else if (const auto* scan = std::get_if<graph::Scan>(&node.op)) {
      const NodeId position = node.operands[0];
      scans[id] = import_scan(b, std::get<graph::Position>(graph.nodes[position].op), scan->carries,
                              mlir::ValueRange(operands).drop_front(), std::move(bodies[position]));
    } else if (const auto* result = std::get_if<graph::ScanResult>(&node.op)) {
      values[id] = scans[node.operands[0]].getResult(result->number);
    }
  }
  b.setInsertionPointToEnd(body);
  for (const graph::Output& output : function.outputs) {
    ir::OutputOp::create(b, location_of(context, output.source), output.name, values[output.value]);
  }
  for (const graph::Update& update : function.updates) {
    ir::UpdateOp::create(b, location_of(context, update.source),
                         std::get<graph::Param>(graph.nodes[update.target].op).name, values[update.value]);
  }
}

}  // namespace

mlir::OwningOpRef<mlir::ModuleOp> import_graph(const graph::Graph& graph, mlir::MLIRContext* context) {
  mlir::OwningOpRef<mlir::ModuleOp> module = mlir::ModuleOp::create(mlir::UnknownLoc::get(context), graph.name);
  auto b = mlir::OpBuilder::atBlockEnd(module->getBody());
  for (const NodeId id : graph.params) {
    const graph::Node& node = graph.nodes[id];
    const auto& [name, is_state, initial] = std::get<graph::Param>(node.op);
    const auto fields = b.getDenseF64ArrayAttr({static_cast<double>(initial.kind), initial.first, initial.second});
    ir::WeightOp::create(b, location_of(context, node.source), name, ir::NamedType::get(context, node.type), is_state,
                         initial.kind == AXLE_INITIAL_NONE ? nullptr : fields);
  }
  for (const graph::Function& function : graph.functions) {
    auto op = ir::FuncOp::create(b, module->getLoc(), function.name);
    import_function(graph, function, &op.getRegion().emplaceBlock(), context);
  }
  return module;
}

}  // namespace axle::lower
