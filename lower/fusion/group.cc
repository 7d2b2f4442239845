#include "lower/fusion/group.h"

#include <bit>

namespace axle::lower {
namespace {

constexpr int zero_index = 0;

}  // namespace

Group::Group(const std::vector<Dim>& dims) {
  for (const Dim& dim : dims) root |= indices[loop_index(dim, root)].loops;
  innermost = std::bit_floor(root);
}

LoopSet Group::loops_of(const Position& position) const {
  LoopSet set = 0;
  for (const int index : position) set |= indices[index].loops;
  return set;
}

std::optional<Position> Group::covering(const std::vector<Dim>& dims) const {
  Position position;
  for (const Dim& dim : dims) {
    const std::optional<int> index = find_loop(dim, 0);
    if (!index) return std::nullopt;
    position.push_back(*index);
  }
  return position;
}

bool Group::is_plain(const Position& position) const {
  LoopSet seen = 0;
  for (const int index : position) {
    if (indices[index].ids || (seen & indices[index].loops) != 0) return false;
    seen |= indices[index].loops;
  }
  return true;
}

double Group::points(LoopSet set) const {
  double count = 1;
  for (; set != 0; set &= set - 1) count *= static_cast<double>(loops[std::countr_zero(set)].size());
  return count;
}

std::optional<int> Group::find_loop(const Dim& dim, LoopSet taken) const {
  if (dim.extent == 1) return zero_index;
  for (const auto [number, index] : llvm::enumerate(indices)) {
    if (index.loop >= 0 && (index.loops & taken) == 0 && loops[index.loop] == dim) return static_cast<int>(number);
  }
  return std::nullopt;
}

int Group::loop_index(const Dim& dim, LoopSet taken) {
  if (const std::optional<int> found = find_loop(dim, taken)) return *found;
  indices.push_back({static_cast<int>(loops.size()), {}, {}, LoopSet{1} << loops.size()});
  loops.push_back(dim);
  return static_cast<int>(indices.size()) - 1;
}

int Group::element_index(mlir::Value ids, const Position& position) {
  const auto found =
      llvm::find_if(indices, [&](const Index& index) { return index.ids == ids && index.position == position; });
  const auto number = static_cast<int>(found - indices.begin());
  if (found == indices.end()) indices.push_back({-1, ids, position, loops_of(position)});
  return number;
}

llvm::SmallVector<Position> Group::operand_positions(mlir::Operation* op, const Position& position) {
  const TensorType& result = ir::type_of(op->getResult(0));
  const auto at = [&](const Dim& dim) { return position[result.find(dim.name) - result.dims.data()]; };
  const auto by_name = [&](mlir::Value operand) { return llvm::map_to_vector<4>(ir::type_of(operand).dims, at); };

  if (auto gather = mlir::dyn_cast<ir::GatherOp>(op)) {
    const Position ids = by_name(gather.getIds());
    const int picked = element_index(gather.getIds(), ids);
    return {llvm::map_to_vector<4>(ir::type_of(gather.getTable()).dims,
                                   [&](const Dim& dim) { return dim.name == gather.getAxis() ? picked : at(dim); }),
            ids};
  }
  if (mlir::isa<ir::RenameOp>(op) || is_reduction(op)) {
    return llvm::map_to_vector(op->getOperands(), [&](mlir::Value operand) {
      const TensorType& input = ir::type_of(operand);
      return llvm::map_to_vector<4>(input.dims, [&](const Dim& dim) {
        if (result.find(dim.name) != nullptr) return at(dim);
        return is_reduction(op) ? loop_index(dim, loops_of(position) | rows.value_or(0))
                                : at(ir::dims_not_in(result, input)[0]);
      });
    });
  }
  return llvm::map_to_vector(op->getOperands(), by_name);
}

bool is_view(mlir::Operation* op) { return mlir::isa<ir::RenameOp, ir::OrderOp, ir::BroadcastOp>(op); }

bool is_serial(mlir::Operation* op) { return mlir::isa<ir::ScatterOp, ir::CumsumOp, ir::TopKOp>(op); }

bool is_reduction(mlir::Operation* op) { return mlir::isa<ir::ReduceOp, ir::ExpSumOp>(op) || is_dot(op); }

bool is_dot(mlir::Operation* op) { return mlir::isa<ir::DotOp, ir::ExpDotOp>(op); }

}  // namespace axle::lower
