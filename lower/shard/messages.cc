// A block runs in rounds: first all that needs no further message, then the messages that this has made ready.
#include <map>

#include <axle/abi.h>
#include <llvm/ADT/SetVector.h>

#include "lower/dialect/tile_builder.h"
#include "lower/passes/tensor_builder.h"
#include "lower/shard/shard.h"

namespace axle::lower {
namespace {

using mlir::Operation;
using mlir::Value;

bool holds(Operation* root, llvm::function_ref<bool(Operation*)> is_wanted) {
  return root
      ->walk([&](Operation* op) { return is_wanted(op) ? mlir::WalkResult::interrupt() : mlir::WalkResult::advance(); })
      .wasInterrupted();
}

// Checks keep their order too, so that the same one fails first as in a single process.
bool must_follow_checks(Operation* op) {
  if (auto map = mlir::dyn_cast<ir::MapOp>(op))
    return (map.getKind() == ScalarOp::divide || map.getKind() == ScalarOp::remainder) &&
           !is_float(ir::type_of(map).dtype);
  if (auto reduce = mlir::dyn_cast<ir::ReduceOp>(op)) return gives_position(reduce.getKind());
  return mlir::isa<ir::CheckOp, ir::GatherOp, ir::ScatterOp, ir::SliceOp, ir::WriteOp, ir::TopKOp>(op);
}

// Messages and checks take the first round that they can. The rest stays with its neighbours unless those need it.
llvm::DenseMap<Operation*, int> rounds_of(mlir::Block& block) {
  llvm::DenseMap<Operation*, int> earliest;
  llvm::DenseMap<Operation*, int> rounds;
  int checked = 0;
  int latest = 0;
  for (Operation& op : block) {
    int round = holds(&op, must_follow_checks) ? checked : 0;
    op.walk([&](Operation* inner) {
      for (const Value operand : inner->getOperands()) {
        Operation* source = operand.getDefiningOp();
        if (source != nullptr && source->getBlock() == &block)
          round = std::max(round, earliest.lookup(source) + (mlir::isa<ir::AllReduceOp>(source) ? 1 : 0));
      }
    });
    const bool checks = holds(&op, llvm::IsaPred<ir::CheckOp>);
    if (checks) checked = round;
    latest = std::max(latest, round);
    earliest[&op] = round;
    rounds[&op] = checks || mlir::isa<ir::AllReduceOp, ir::InputOp>(op) ? round : latest;
  }
  for (Operation& op : llvm::reverse(block)) {
    for (Operation* user : op.getUsers())
      rounds[&op] = std::min(rounds[&op], rounds.lookup(block.findAncestorOpInBlock(*user)));
  }
  return rounds;
}

Value copy_of(TensorBuilder& b, Value x) { return b.create<ir::MapOp>(x.getType(), ScalarOp::cast, x); }

// A message is reduced where it lies, so each input needs a buffer to itself, and a result cannot be put in another.
void join(llvm::ArrayRef<ir::AllReduceOp> singles) {
  mlir::OpBuilder builder(singles.front());
  TensorBuilder b(builder, singles.front());
  const auto inputs = llvm::map_to_vector(singles, [&](ir::AllReduceOp single) {
    Value input = single.getInputs().front();
    const bool is_own = input.hasOneUse() && input.getParentBlock() == single->getBlock() &&
                        mlir::isa_and_present<ir::MapOp, ir::ReduceOp, ir::DotOp, ir::WordDotOp, ir::ScatterOp,
                                              ir::WriteOp, ir::StripsOp>(input.getDefiningOp());
    return is_own ? input : copy_of(b, input);
  });
  auto message = b.create_op<ir::AllReduceOp>(mlir::ValueRange(inputs).getTypes(),
                                              ir::AllReduceOp(singles.front()).getKind(), inputs);
  const auto stores_it = [](mlir::OpOperand& use) {
    return mlir::isa<ir::OutputOp, ir::OrderOp, ir::UpdateOp, ir::PackOp, ir::NextOp>(use.getOwner());
  };
  for (auto [single, result] : llvm::zip(llvm::to_vector(singles), message.getResults())) {
    Value old = single.getResult(0);
    if (llvm::any_of(old.getUses(), stores_it)) old.replaceUsesWithIf(copy_of(b, result), stores_it);
    old.replaceAllUsesWith(result);
  }
  for (ir::AllReduceOp single : singles) single.erase();
}

void gather_in(mlir::Block& block) {
  const llvm::DenseMap<Operation*, int> rounds = rounds_of(block);
  const auto turn_of = [&](Operation* op) { return std::pair(rounds.lookup(op), mlir::isa<ir::AllReduceOp>(op)); };
  auto ops = llvm::to_vector(llvm::make_pointer_range(block));
  llvm::stable_sort(ops, [&](Operation* a, Operation* b) { return turn_of(a) < turn_of(b); });
  std::map<std::tuple<int, Reduction, DType>, llvm::SmallVector<ir::AllReduceOp>> messages;
  for (Operation* op : ops) {
    op->moveBefore(&block, block.end());
    if (auto single = mlir::dyn_cast<ir::AllReduceOp>(op))
      messages[{rounds.lookup(op), single.getKind(), ir::type_of(single.getResult(0)).dtype}].push_back(single);
  }
  for (const auto& singles : llvm::make_second_range(messages)) join(singles);
}

}  // namespace

void gather_messages(mlir::ModuleOp module) {
  llvm::SetVector<mlir::Block*> blocks;
  module.walk([&](ir::AllReduceOp single) { blocks.insert(single->getBlock()); });
  for (mlir::Block* block : blocks) gather_in(*block);
}

// What lies in the gaps that alignment leaves is sent along, and never read.
void place_messages(mlir::ModuleOp module) {
  module.walk([](tile::AllReduceOp message) {
    auto program = message->getParentOfType<tile::ProgramOp>();
    const DType dtype = tile::dtype_of(message.getBuffers().front());
    const Extent start = program.getWorkspace().value_or(0);
    Extent padded = 0;
    Extent elements = 0;
    for (const Value buffer : message.getBuffers()) {
      auto temporary = buffer.getDefiningOp<tile::TemporaryOp>();
      temporary.setOffset(start + padded * size_of(dtype));
      elements = padded + temporary.getElements();
      const std::int64_t unit = AXLE_ALIGNMENT / size_of(dtype);
      padded = padded + Extent::ceil_div(temporary.getElements(), unit) * unit;
    }
    program.setWorkspace(start + padded * size_of(dtype));
    tile::Builder b(message.getLoc(), message);
    const std::array arguments = {Value(message.getBuffers().front()), b.extent(elements),
                                  b.integer(static_cast<std::int64_t>(dtype)),
                                  b.integer(message.getKind() == Reduction::sum ? AXLE_SUM : AXLE_MAX)};
    tile::LaunchOp::create(b, all_reduce_kernel, elements, elements * size_of(dtype), elements, arguments);
    message.erase();
  });
}

}  // namespace axle::lower
