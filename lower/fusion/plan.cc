// The walk goes from results to arguments. When it reaches an op, every use of the op has been placed in a group and
// has asked for elements at some position. The op is computed where it is asked for if that repeats little work.
// Otherwise it is stored: by the first group that asks, if that visits each element anyway; else by a group that reads
// the same data; else by a group of its own.
#include "lower/fusion/plan.h"

#include <bit>

#include <axle/abi.h>
#include <llvm/ADT/SetVector.h>

#include "lower/fusion/cones.h"
#include "lower/fusion/pieces.h"
#include "lower/passes/tensor_builder.h"

namespace axle::lower {
namespace {

using mlir::Operation;

// These bound a kernel's code, and with it LLVM's time and the depth of every later walk.
constexpr std::size_t max_ops = 192;
constexpr int max_reductions = 6;
constexpr std::size_t max_pieces = 8;
constexpr std::size_t max_loops = 64;

// Costs for each element, in additions.
constexpr double reload_cost = 6;
constexpr double store_cost = 12;
// What a kernel more costs in all; only ops up to `cheap_cost` are repeated to save that.
constexpr double launch_cost = 2048;
constexpr double cheap_cost = 64;

constexpr int sibling_search = 8;
constexpr double many_uses = 16;
constexpr std::int64_t small_tensor = 1 << 14;

// A group asks for an element at `position` on each turn of the loops `scope`.
struct Demand {
  int group;
  Position position;
  LoopSet scope;
  // Whether a reduction waits for it.
  bool is_in_sweep = false;
  // Whether it is an operand of a dot that uses each element many times.
  bool is_reused = false;
};

bool is_free(Operation* op) { return op->getNumOperands() == 0 || is_view(op); }

bool narrows(Operation* op) {
  auto map = mlir::dyn_cast<ir::MapOp>(op);
  return map && map.getKind() == ScalarOp::cast &&
         size_of(ir::type_of(map).dtype) < size_of(ir::type_of(op->getOperand(0)).dtype);
}

// Its operand takes less memory.
bool widens(Operation* op) {
  auto map = mlir::dyn_cast<ir::MapOp>(op);
  return map && map.getKind() == ScalarOp::cast && is_narrow_float(ir::type_of(map.getInputs()[0]).dtype) &&
         ir::type_of(map).dtype == DType::f32;
}

double turns_of(Operation* loop) {
  if (auto scan = mlir::dyn_cast<ir::ScanOp>(loop)) return static_cast<double>(scan.getExtent().bound());
  auto strips = mlir::cast<ir::StripsOp>(loop);
  return static_cast<double>(strips.getExtent().bound()) / static_cast<double>(strips.getWidth());
}

class Planner {
 public:
  explicit Planner(ir::FuncOp function) : cones_(function) {
    function.getBody()->walk([&](Operation* op) {
      if (auto output = mlir::dyn_cast<ir::OutputOp>(op)) outputs_.insert(stored_value(output).getDefiningOp());
      if (auto update = mlir::dyn_cast<ir::UpdateOp>(op)) outputs_.insert(update.getValue().getDefiningOp());
      if (auto pack = mlir::dyn_cast<ir::PackOp>(op)) outputs_.insert(pack.getInput().getDefiningOp());
      if (auto carry = mlir::dyn_cast<ir::CarryOp>(op)) outputs_.insert(carry.getFirst().getDefiningOp());
      if (mlir::isa<ir::NextOp>(op)) {
        for (const mlir::Value x : op->getOperands()) outputs_.insert(x.getDefiningOp());
      }
      if (op->hasAttr(ir::kept_attribute)) outputs_.insert(op);
    });
    place_all(*function.getBody());
  }

  std::vector<Group> take_groups() && {
    std::ranges::reverse(groups_);
    return std::move(groups_);
  }

 private:
  Group& add_group(const std::vector<Dim>& dims) {
    groups_.emplace_back(dims).loop = loop_;
    return groups_.back();
  }

  void place_all(mlir::Block& block) {
    for (Operation& op : llvm::reverse(block)) {
      if (mlir::isa<ir::StripsOp, ir::ScanOp>(op)) {
        place_loop(&op);
      } else if (mlir::isa<ir::YieldOp>(op)) {
        place_yield(&op);
      } else if (mlir::isa<ir::CheckOp>(op)) {
        place_check(&op);
      } else if (op.getNumResults() > 0 && !mlir::isa<ir::CarryOp>(op)) {
        place(&op);
      }
    }
  }

  void place_loop(Operation* loop) {
    mlir::Block& body = loop->getRegion(0).front();
    Operation* outer = std::exchange(loop_, loop);
    place_all(body);
    loop_ = outer;
    for (ir::CarryOp carry : body.getOps<ir::CarryOp>())
      buffer_readers_[carry.getFirst().getDefiningOp()] = static_cast<int>(groups_.size()) - 1;
  }

  void place_yield(Operation* yield) {
    for (const auto [i, strip] : llvm::enumerate(yield->getOperands())) {
      if (!loop_->getResult(i).use_empty()) place_piece(yield, i, {strip});
    }
  }

  void place_check(Operation* check) {
    const int group = static_cast<int>(groups_.size());
    add_group({}).effects.emplace_back(check, Position{});
    for (const mlir::Value operand : check->getOperands()) ask(operand, {group, {}, 0});
  }

  void place_serial(Operation* op) {
    std::vector<Dim> dims;
    for (const mlir::Value operand : op->getOperands()) {
      for (const Dim& dim : ir::type_of(operand).dims) {
        if (!llvm::is_contained(dims, dim)) dims.push_back(dim);
      }
    }
    const int number = static_cast<int>(groups_.size());
    Group& group = add_group(dims);
    group.feeds_serial_op = group.keeps_loops = true;
    group.effects.emplace_back(op, Position{});
    for (const mlir::Value operand : op->getOperands()) {
      const Position position = group.covering(ir::type_of(operand).dims).value_or(Position{});
      ask(operand, {number, position, group.loops_of(position)});
    }
  }

  void place_piece(Operation* op, std::size_t i, const Piece& piece) {
    const int number = static_cast<int>(groups_.size());
    Group& group = add_group(ir::type_of(piece.value).dims);
    const auto position_of = [&](mlir::Value x) { return group.covering(ir::type_of(x).dims).value_or(Position{}); };
    group.piece = i;
    group.effects.emplace_back(op, position_of(piece.value));
    for (const mlir::Value x : {piece.value, piece.start}) {
      if (x) ask(x, {number, position_of(x), group.root});
    }
  }

  void place_pieces(Operation* op) {
    const std::vector<Piece> pieces = pieces_of(op);
    if (!can_share_group(op)) {
      for (std::size_t i = pieces.size(); i-- > 0;) place_piece(op, i, pieces[i]);
      return;
    }
    place_piece(op, 0, pieces.front());
    Group& group = groups_.back();
    group.has_all_pieces = true;
    for (const Piece& piece : pieces) {
      ask(piece.value, {static_cast<int>(groups_.size()) - 1, group.effects.front().second, group.root});
      group.sources |= cones_.of(behind_views(piece.value)).sources;
    }
  }

  // In the small steps of a scan, as for the gradients of a cell's gates, launches and stores cost the most.
  bool can_share_group(Operation* op) const {
    const auto is_formula = [&](mlir::Value part) {
      const Cone cone = cones_.of(behind_views(part));
      return part.getType() == op->getOperand(0).getType() && cone.dot == nullptr && cone.reduced_axes == 0;
    };
    return mlir::isa<ir::ConcatOp>(op) && mlir::isa_and_nonnull<ir::ScanOp>(loop_) &&
           op->getNumOperands() <= max_pieces && llvm::all_of(op->getOperands(), is_formula);
  }

  void place_all_reduce(Operation* op) {
    for (const mlir::Value input : op->getOperands()) {
      outputs_.insert(input.getDefiningOp());
      buffer_readers_[input.getDefiningOp()] = static_cast<int>(groups_.size());
    }
    add_group({}).effects.emplace_back(op, Position{});
  }

  void place(Operation* op) {
    if (mlir::isa<ir::AllReduceOp>(op)) return place_all_reduce(op);
    if (has_pieces(op)) return place_pieces(op);
    if (mlir::isa<ir::PackOp>(op)) {
      Operation* input = op->getOperand(0).getDefiningOp();
      for (const Demand& demand : demands_.lookup(op))
        buffer_readers_[input] = std::max(buffer_reader_of(input), demand.group);
      return;
    }
    if (is_serial(op)) return place_serial(op);
    std::vector<Demand> demands = std::move(demands_[op]);
    demands_.erase(op);
    // Groups are made in reverse, so this puts a demand of the first to run in front.
    if (!demands.empty()) {
      std::swap(demands.front(), *std::ranges::max_element(demands, {}, &Demand::group));
      adopt_rows(op, demands.front());
    }
    const bool is_output = outputs_.contains(op);
    if (is_free(op)) {
      if (is_output) demands.push_back(store_apart(op, buffer_reader_of(op)));
    } else if (is_better_as_epilogue(op, demands)) {
      demands = {store_alone(op)};
    } else if (is_output || would_be_copied(op, demands) || is_shared_norm(op, demands) || !can_compute(op, demands)) {
      demands = store(op, std::move(demands));
    }
    for (const Demand& demand : demands) compute(op, demand);
  }

  // A fat dot stores an operand that has a formula anyway. Here that can join the formula's reductions, and serve its
  // other users. A large weight is left alone, since a call with few rows reads it only once.
  bool would_be_copied(Operation* op, llvm::ArrayRef<Demand> demands) const {
    auto map = mlir::dyn_cast<ir::MapOp>(op);
    if (!map || llvm::none_of(demands, [](const Demand& demand) { return demand.is_reused; })) return false;
    const Cone cone = cones_.of(op);
    const TensorType& type = ir::type_of(map);
    if (cone.reads_weight && type.element_count().bound() > small_tensor) return false;
    if (map.getKind() != ScalarOp::cast) return demands.size() > 1 || cone.is_normalised;
    return narrows(op) && op->getOperand(0).getDefiningOp()->getNumOperands() > 0;
  }

  // A norm that is narrowed for a dot, and has other uses, is stored beside that. Computing it again would need its
  // statistics to be stored, each by a kernel of its own.
  bool is_shared_norm(Operation* op, llvm::ArrayRef<Demand> demands) const {
    return demands.size() > 1 && cones_.of(op).is_normalised && llvm::any_of(op->getUsers(), narrows);
  }

  // Whether the op is all that comes of a dot which could not be computed where the op is asked for. Storing the op
  // then costs no more than storing the dot, and its work is done while the dot's results are in registers.
  bool is_better_as_epilogue(Operation* op, llvm::ArrayRef<Demand> demands) const {
    Operation* dot = cones_.of(op).dot;
    if (dot == nullptr || dot == op || (widens(op) && !outputs_.contains(op)) ||
        (demands.empty() && !outputs_.contains(op)))
      return false;
    llvm::SetVector<Operation*> between;
    between.insert(dot);
    for (std::size_t i = 0; i < between.size(); ++i) {
      for (Operation* user : between[i]->getUsers()) {
        if (user != op && (!mlir::isa<ir::MapOp>(user) || user->getBlock() != op->getBlock() ||
                           op->isBeforeInBlock(user) || between.size() > max_ops / 2))
          return false;
        if (user != op) between.insert(user);
      }
    }
    if (demands.size() != 1) return true;
    Demand of_dot = demands.front();
    const TensorType& type = ir::type_of(op->getResult(0));
    of_dot.position = llvm::map_to_vector<4>(ir::type_of(dot->getResult(0)).dims, [&](const Dim& dim) {
      return demands.front().position[type.find(dim.name) - type.dims.data()];
    });
    return !can_compute(dot, of_dot) || (outputs_.contains(op) && !can_store_at(op, demands.front()));
  }

  // A value for each row that comes from reducing those rows, as in softmax, splits its group's loops into rows and
  // the rest. The row is then still in cache, or in registers, when the value is used.
  void adopt_rows(Operation* op, const Demand& demand) {
    Group& group = groups_[demand.group];
    const Cone cone = cones_.of(op);
    const LoopSet loops = group.loops_of(demand.position);
    if (group.rows || is_free(op) || loops == group.root) return;
    LoopSet rest = group.root & ~loops;
    for (const Index& index : group.indices) {
      const auto is_reduced = [&](const Dim& axis) { return cone.may_reduce(axis.name); };
      if (llvm::any_of(index.axes, is_reduced)) rest &= ~group.loops_of(index);
    }
    if (rest == 0) group.rows = loops;
  }

  // The loops on each turn of which the demand's element is computed, once invariant code has left the inner ones.
  LoopSet evaluation_scope(const Demand& demand) const {
    const Group& group = groups_[demand.group];
    const LoopSet loops = group.loops_of(demand.position);
    if (loops == 0) return 0;
    if (group.rows && (loops & ~*group.rows) == 0) return *group.rows;
    // A loop may have been split since the demand was made.
    return loops | (demand.scope & ~group.innermost);
  }

  bool can_compute(Operation* op, llvm::ArrayRef<Demand> demands) const {
    const auto size = static_cast<double>(ir::type_of(op->getResult(0)).element_count().bound());
    double repeats = -size;
    for (const Demand& demand : demands) {
      const Group& group = groups_[demand.group];
      if (group.computed.size() + group.indices.size() + demands.size() >= max_ops) return false;
      // What stands before a loop would be computed on each turn.
      if (group.loop != loop_ && is_reduction(op)) return false;
      double turns = 1;
      for (Operation* loop = group.loop; loop != loop_; loop = loop_around(loop)) turns *= turns_of(loop);
      repeats += turns * group.points(evaluation_scope(demand));
    }
    if (is_reduction(op))
      return demands.empty() || (demands.size() == 1 && repeats <= 0 && fits_reduction(op, demands[0]));
    // Storing their operand instead is as good, and serves its other users too.
    if (mlir::isa<ir::SplitOp, ir::MergeOp, ir::WindowOp>(op)) return true;
    const double cost = cones_.of(op).cost;
    return (cost - reload_cost) * std::max(repeats, 0.0) <= store_cost * size + (cost <= cheap_cost ? launch_cost : 0);
  }

  // How a nest's reductions are split depends on all its extents, so one that every rank repeats keeps away from parts.
  static bool rounds_alike_on_all_ranks(Operation* reduction, const Group& group) {
    const auto has_part = [](const std::vector<Dim>& dims) {
      return llvm::any_of(dims, [](const Dim& dim) { return ir::follows_shard_part(dim.extent); });
    };
    const bool is_part =
        llvm::any_of(reduction->getOperands(), [&](mlir::Value x) { return has_part(ir::type_of(x).dims); });
    return has_part(group.loops) ? is_part : !is_part || group.reductions == 0;
  }

  bool fits_reduction(Operation* op, const Demand& demand) const {
    const Group& group = groups_[demand.group];
    if (group.feeds_serial_op || !rounds_alike_on_all_ranks(op, group)) return false;
    const LoopSet rows = group.rows.value_or(group.root);
    if (group.loops.size() + ir::type_of(op->getOperand(0)).dims.size() > max_loops) return false;
    if (auto dot = mlir::dyn_cast<ir::DotOp>(op); dot && group.reductions > 0) return gives_scores(dot, demand);
    // A packed weight is read in runs that must not cross its panels.
    const auto fits_panels = [&](int index) {
      return group.indices[index].terms.empty() || group.run_within(group.indices[index], AXLE_PANEL);
    };
    if (mlir::isa<ir::DotOp, ir::WordDotOp>(op) && !llvm::all_of(demand.position, fits_panels)) return false;
    const bool has_room =
        is_dot(op) ? group.reductions == 0 && rows == group.root : !group.has_dot && group.reductions < max_reductions;
    return has_room && group.loops_of(demand.position) == rows;
  }

  // Whether the dot can run inside the group's one sweep, so that its results are never stored. The sweep must be along
  // the rows of one operand, for the dot to keep its tiles.
  bool gives_scores(ir::DotOp dot, const Demand& demand) const {
    const Group& group = groups_[demand.group];
    const auto stores_rows = [&](const auto& effect) { return group.loops_of(effect.second) == group.root; };
    if (dot->hasAttr(ir::inner_attribute)) {
      return demand.is_in_sweep && group.rows == group.root && llvm::all_of(group.effects, stores_rows) &&
             group.is_plain(demand.position);
    }
    if (!std::has_single_bit(group.sweep) || group.rows != group.root || !llvm::all_of(group.effects, stores_rows) ||
        !group.is_plain(demand.position) || group.loops_of(demand.position) != demand.scope) {
      return false;
    }
    return llvm::any_of(llvm::zip(ir::type_of(dot).dims, demand.position), [&](const auto& axis) {
      const auto has_it = [&](mlir::Value operand) {
        return ir::type_of(operand).find(std::get<0>(axis).name) != nullptr;
      };
      return group.loops_of(group.indices[std::get<1>(axis)]) == group.sweep &&
             has_it(dot.getLeft()) != has_it(dot.getRight());
    });
  }

  bool can_store_at(Operation* op, const Demand& demand) const {
    const Group& group = groups_[demand.group];
    const LoopSet loops = group.loops_of(demand.position);
    if (group.feeds_serial_op || group.loop != loop_) return false;
    if (!group.is_plain(demand.position)) return false;
    const bool has_dot = group.has_dot || cones_.of(op).dot != nullptr;
    return group.rows && !has_dot ? (*group.rows & ~loops) == 0 : loops == group.root;
  }

  // The first group to read the op's buffer as words, as a carry or as a message, or -1.
  int buffer_reader_of(Operation* op) const { return buffer_readers_.lookup_or(op, -1); }

  // Gives the demands for which the op is computed; all others read what is stored.
  std::vector<Demand> store(Operation* op, std::vector<Demand> demands) {
    const int first = demands.empty() ? -1 : demands.front().group;
    if (buffer_reader_of(op) >= first) return {store_apart(op, buffer_reader_of(op))};
    std::erase_if(demands, [&](const Demand& demand) { return demand.group != first; });
    const auto host = llvm::find_if(demands, [&](const Demand& demand) { return can_store_at(op, demand); });
    if (host == demands.end() || op->hasAttr(ir::kept_attribute) || would_be_copied(op, demands) ||
        !can_compute(op, demands))
      return {store_apart(op, first)};
    add_store(op, *host);
    return demands;
  }

  // Stores the op in a group that runs before the group `reader`.
  Demand store_apart(Operation* op, int reader) {
    const std::vector<Dim>& dims = ir::type_of(op->getResult(0)).dims;
    const int count = static_cast<int>(groups_.size());
    for (int sibling = count - 1; sibling > std::max(reader, count - 1 - sibling_search); --sibling) {
      const Group& group = groups_[sibling];
      const std::optional<Position> position = group.covering(dims);
      if (!position || (group.sources & cones_.of(op).sources).none()) continue;
      const Demand demand = {sibling, *position, group.loops_of(*position)};
      if (can_store_at(op, demand) && can_compute(op, demand)) return add_store(op, demand);
    }
    return store_alone(op);
  }

  Demand store_alone(Operation* op) {
    const std::vector<Dim>& dims = ir::type_of(op->getResult(0)).dims;
    const Group& group = add_group(dims);
    return add_store(op, {static_cast<int>(groups_.size()) - 1, group.covering(dims).value_or(Position{}), group.root});
  }

  Demand add_store(Operation* op, const Demand& demand) {
    groups_[demand.group].effects.emplace_back(op, demand.position);
    groups_[demand.group].sources |= cones_.of(op).sources;
    return demand;
  }

  void compute(Operation* op, const Demand& demand) {
    Group& group = groups_[demand.group];
    const llvm::SmallVector<Position> positions = group.operand_positions(op, demand.position);
    const LoopSet scope = is_free(op) ? demand.scope : evaluation_scope(demand);
    if (!is_free(op)) group.computed.insert(op);
    if (is_reduction(op)) {
      group.rows = group.rows.value_or(group.root);
      const LoopSet reduced = group.loops_of(positions[0]) & ~group.loops_of(demand.position);
      const bool joins = group.reductions++ == 0 || (reduced == group.sweep && !demand.is_in_sweep);
      group.sweep = joins && !mlir::isa<ir::DotOp, ir::WordDotOp>(op) ? reduced : 0;
      group.has_dot = is_dot(op);
      group.innermost |= std::bit_floor(reduced);
    }
    for (const auto [operand, position] : llvm::zip(op->getOperands(), positions)) {
      const bool is_reused =
          mlir::isa<ir::DotOp, ir::WordDotOp>(op)
              ? group.points(group.loops_of(demand.position) & ~group.loops_of(position)) >= many_uses
              : demand.is_reused && (is_view(op) || mlir::isa<ir::SplitOp, ir::MergeOp, ir::WindowOp>(op));
      // The operand of a dot counts as computed once for each of its own elements, as it is when it is packed.
      ask(operand, {demand.group, position, is_reduction(op) ? group.loops_of(position) : scope,
                    demand.is_in_sweep || is_reduction(op), is_reused});
    }
  }

  void ask(mlir::Value value, const Demand& demand) {
    if (value.getDefiningOp()->getNumOperands() == 0) return;
    std::vector<Demand>& demands = demands_[value.getDefiningOp()];
    const auto same = llvm::find_if(
        demands, [&](const Demand& other) { return other.group == demand.group && other.position == demand.position; });
    if (same == demands.end()) {
      demands.push_back(demand);
      return;
    }
    same->is_in_sweep |= demand.is_in_sweep;
    same->is_reused |= demand.is_reused;
    if (groups_[demand.group].points(demand.scope) > groups_[demand.group].points(same->scope))
      same->scope = demand.scope;
  }

  std::vector<Group> groups_;
  llvm::DenseSet<Operation*> outputs_;
  Cones cones_;
  llvm::DenseMap<Operation*, std::vector<Demand>> demands_;
  llvm::DenseMap<Operation*, int> buffer_readers_;
  // Around the op that is being placed.
  Operation* loop_ = nullptr;
};

}  // namespace

std::vector<Group> plan_groups(ir::FuncOp function) { return Planner(function).take_groups(); }

mlir::Value stored_value(ir::OutputOp output) {
  auto order = output.getValue().getDefiningOp<ir::OrderOp>();
  return order ? order.getInput() : output.getValue();
}

}  // namespace axle::lower
