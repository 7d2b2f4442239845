// What a GPU adds to the lowering of tiles: threads that hold parts of a tile, and wide accesses that must be aligned.
#include <llvm/ADT/TypeSwitch.h>
#include <llvm/Support/SaveAndRestore.h>
#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/GPU/IR/GPUDialect.h>
#include <mlir/Dialect/LLVMIR/LLVMDialect.h>
#include <mlir/Dialect/LLVMIR/NVVMDialect.h>
#include <mlir/Dialect/SCF/IR/SCF.h>
#include <mlir/Dialect/Vector/IR/VectorOps.h>

#include "lower/codegen/llvm.h"
#include "lower/codegen/shuffles.h"
#include "lower/codegen/tile_lowering.h"
#include "lower/cuda/block_dot.h"
#include "lower/cuda/cuda.h"
#include "lower/cuda/warp_groups.h"
#include "lower/tiling/argument_facts.h"

namespace axle::lower {
namespace {

namespace arith = mlir::arith;
namespace gpu = mlir::gpu;
namespace LLVM = mlir::LLVM;
using mlir::Value;
using tile::TileDim;

// How many values of each thread cross between warps at a time, which bounds shared memory.
constexpr std::size_t exchanged_values = 16;

// The warps of a chain exchange only whether they found a NaN.
constexpr int exchanged_bytes_of_warp = warp_threads;
// The swizzle of TMA repeats after this many bytes.
constexpr unsigned shared_alignment = 1024;

constexpr MathFeatures gpu_features = {.fma = true, .nvptx = true};

template <class Op>
Value special_register(mlir::ImplicitLocOpBuilder& b, mlir::Type type) {
  return arith::IndexCastUIOp::create(b, type, Op::create(b, gpu::Dimension::x));
}

bool uses_maps(mlir::Operation* op) { return mlir::isa<tile::GroupDotOp, tile::StagedLoopOp>(op); }

mlir::Operation* user_of_maps(tile::KernelOp kernel) {
  mlir::Operation* user = nullptr;
  kernel.walk([&](mlir::Operation* op) { user = uses_maps(op) ? op : user; });
  return user;
}

class GpuLowering final : public TileLowering {
 public:
  GpuLowering(mlir::ImplicitLocOpBuilder& builder, tile::KernelOp kernel)
      : TileLowering(builder, gpu_features),
        shared_name_(shared_symbol(kernel.getSymName())),
        threads_(static_cast<std::int64_t>(kernel.getThreads())),
        thread_(special_register<gpu::ThreadIdOp>(b, b.getI32Type())) {}

  // The blocks of a grid stride over the tasks, so there may be more tasks than a grid can have blocks.
  void lower_tasks(tile::KernelOp kernel, mlir::ValueRange arguments) {
    const Value first = special_register<gpu::BlockIdOp>(b, b.getI64Type());
    const Value stride = special_register<gpu::GridDimOp>(b, b.getI64Type());
    auto tasks = mlir::scf::ForOp::create(b, first, arguments[0], stride);
    const mlir::OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToStart(tasks.getBody());
    lower(kernel, tasks.getInductionVar(), arguments);
  }

  // For a kernel with tensor maps. Both roles run through the same tasks; LLVM removes what only the other needs.
  void lower_roles(tile::KernelOp kernel, mlir::ValueRange arguments) {
    mlir::Operation* user = user_of_maps(kernel);
    ThreadBlock whole = block();
    whole.threads = kernel.block_threads();
    const int warps = (whole.threads - group_threads) / static_cast<int>(warp_threads);
    const int spare_bytes = warps * (mlir::isa<tile::GroupDotOp>(user) ? piece_bytes_of_warp : exchanged_bytes_of_warp);
    StageRing ring(whole, kernel, user, spare_bytes, arguments.drop_back().back(), arguments.back());
    ring_ = &ring;
    reserved_bytes_ = ring.bytes();
    shared_bytes_ = spare_bytes;
    const auto produce = [&](lanes::Lanes thread) {
      thread_ = thread.value();
      mlir::OwningOpRef<tile::KernelOp> copy = kernel.clone();
      mlir::Operation* last = user_of_maps(*copy);
      for (mlir::Operation* op : llvm::to_vector(llvm::make_pointer_range(llvm::reverse(*last->getBlock())))) {
        if (op == last) break;
        if (!op->hasTrait<mlir::OpTrait::IsTerminator>()) op->erase();
      }
      lower_tasks(*copy, arguments);
    };
    ring.divide(produce, [&](lanes::Lanes thread, lanes::Lanes team) {
      thread_ = thread.value();
      team_ = team.value();
      lower_tasks(kernel, arguments);
    });
    ring_ = nullptr;
  }

  // Declares the shared memory that the kernel turned out to need.
  void declare_shared_memory() {
    if (shared_bytes_ == 0) return;
    LLVM::GlobalOp::create(b, LLVM::LLVMArrayType::get(b.getI8Type(), reserved_bytes_ + shared_bytes_),
                           /*isConstant=*/false, LLVM::Linkage::Internal, shared_name_, mlir::Attribute(),
                           shared_alignment, shared_memory);
  }

 private:
  Value word(std::int64_t value) { return integer_constant(b, b.getI32Type(), value); }
  Value both(Value x, Value y) { return x ? arith::AndIOp::create(b, x, y) : y; }
  Value is_zero(Value x) {
    return arith::CmpIOp::create(b, arith::CmpIPredicate::eq, x, integer_constant(b, x.getType(), 0));
  }
  Value thread_bits(std::int64_t mask) { return arith::AndIOp::create(b, thread_, word(mask)); }
  static std::int64_t bits_of(const TileDim& dim) { return (dim.size - 1) * dim.stride; }

  Value shared_address() {
    const auto type = LLVM::LLVMPointerType::get(b.getContext(), shared_memory);
    return advance(LLVM::AddressOfOp::create(b, type, shared_name_), b.getI8Type(), index(reserved_bytes_));
  }

  ThreadBlock block() { return {*this, {emitter_, thread_}, static_cast<int>(threads_), shared_address()}; }

  // The warp group that fetches takes no part in it.
  void barrier() {
    if (ring_ == nullptr) {
      gpu::BarrierOp::create(b);
    } else {
      block().ptx("bar.sync 1, $0;", word(threads_));
    }
  }

  void lower_dot(tile::GroupDotOp dot) {
    lower_group_dot(block(), *ring_, {emitter_, team_}, dot, [&] {
      const llvm::SaveAndRestore one_warp(threads_, warp_threads);
      lower(*dot.getBody());
    });
  }

  void lower_loop(tile::StagedLoopOp loop) {
    loop_ = ring_ != nullptr ? loop_of_groups(block(), *ring_, loop) : loop_of_warps(block(), loop);
    loop_->lower();
    shared_bytes_ = std::max(shared_bytes_, loop_->shared_bytes());
  }

  Value thread_position(const TileDim& dim) override {
    return arith::DivUIOp::create(b, thread_bits(bits_of(dim)), word(dim.stride));
  }

  Value is_first_holder(llvm::ArrayRef<TileDim> dims) override {
    std::int64_t repeats = threads_ - 1;
    for (const TileDim& dim : dims) repeats &= ~bits_of(dim);
    return repeats == 0 ? Value() : is_zero(thread_bits(repeats));
  }

  // The value that the thread with these bits flipped holds. A shuffle moves 32 bits.
  Value shuffle(Value x, std::int64_t bits) {
    const mlir::Type type = x.getType();
    const unsigned width = type.getIntOrFloatBitWidth();
    if (width < 32)
      return arith::TruncIOp::create(b, type, shuffle(arith::ExtUIOp::create(b, b.getI32Type(), x), bits));
    if (width == 32) return gpu::ShuffleOp::create(b, x, bits, warp_threads, gpu::ShuffleMode::XOR).getShuffleResult();
    const auto pair = mlir::VectorType::get(2, b.getI32Type());
    const Value halves = LLVM::BitcastOp::create(b, pair, x);
    const std::array moved = {shuffle(lane(halves, 0), bits), shuffle(lane(halves, 1), bits)};
    return LLVM::BitcastOp::create(b, type, mlir::vector::FromElementsOp::create(b, pair, moved));
  }

  // Combines each value with those of the threads that differ in `bits`, all of which number warps.
  void reduce_warps(const ScalarOpCall& call, std::int64_t bits, llvm::MutableArrayRef<Value> values) {
    const DType stored = call.to == DType::boolean ? DType::u8 : call.to;
    const mlir::Type type = register_type(b.getContext(), stored);
    shared_bytes_ = std::max(shared_bytes_, std::ssize(values) * threads_ * size_of(stored));
    const Value shared = shared_address();
    const auto slot = [&](std::size_t value, Value thread, std::int64_t offset) {
      return advance(advance(shared, type, thread), type, word(static_cast<std::int64_t>(value) * threads_ + offset));
    };
    for (std::size_t i = 0; i < values.size(); ++i)
      store_if({}, apply({ScalarOp::cast, call.to, stored}, values[i]), slot(i, thread_, 0));
    barrier();
    const Value first = thread_bits(~bits);
    for (std::size_t i = 0; i < values.size(); ++i) {
      for (std::int64_t other = 0; other <= bits; other += bits & -bits) {
        const Value term = apply({ScalarOp::cast, stored, call.to}, load_if({}, type, slot(i, first, other)));
        values[i] = other == 0 ? term : apply(call, {values[i], term});
      }
    }
    // The next exchange, in this task or the next, overwrites the slots.
    barrier();
  }

  // Every thread ends with the whole result.
  void reduce_threads(const ScalarOpCall& call, const TileDim& dim, Registers& values) override {
    const auto vector = mlir::dyn_cast<mlir::VectorType>(values[0].getType());
    Registers scalars;
    for (const Value value : values) {
      if (!vector) scalars.push_back(value);
      for (std::int64_t i = 0; vector && i < vector.getNumElements(); ++i) scalars.push_back(lane(value, i));
    }
    for (std::int64_t bit = dim.stride; bit < std::min(warp_threads, dim.size * dim.stride); bit *= 2) {
      for (Value& scalar : scalars) scalar = apply(call, {scalar, shuffle(scalar, bit)});
    }
    const std::int64_t warp_bits = bits_of(dim) & -warp_threads;
    for (std::size_t i = 0; warp_bits != 0 && i < scalars.size(); i += exchanged_values) {
      reduce_warps(call, warp_bits, llvm::MutableArrayRef(scalars).drop_front(i).take_front(exchanged_values));
    }
    const std::size_t count = scalars.size() / values.size();
    for (std::size_t i = 0; i < values.size(); ++i) {
      values[i] = vector
                      ? mlir::vector::FromElementsOp::create(b, vector, llvm::ArrayRef(scalars).slice(i * count, count))
                      : scalars[i];
    }
  }

  Value lane(Value vector, std::int64_t i) { return vector ? mlir::vector::ExtractOp::create(b, vector, i) : Value(); }

  static unsigned alignment_of(mlir::VectorType type) {
    return std::min<std::int64_t>(widest_access_bytes, type.getNumElements() * type.getElementTypeBitWidth() / 8);
  }

  // Branches on whether this thread's runs are all aligned, and each wholly inside or outside its mask. If so it moves
  // them as wide accesses with nothing between them; only threads at the edge of a row, or given a misaligned buffer,
  // go element by element.
  mlir::scf::IfOp choose_width(mlir::VectorType type, llvm::ArrayRef<Run> runs, mlir::TypeRange results) {
    Value is_uniform;
    for (const Run& run : runs) {
      for (std::int64_t i = 1; run.mask && i < type.getNumElements(); ++i) {
        is_uniform =
            both(is_uniform, arith::CmpIOp::create(b, arith::CmpIPredicate::eq, lane(run.mask, 0), lane(run.mask, i)));
      }
    }
    const Value is_aligned = are_aligned(runs, alignment_of(type));
    return mlir::scf::IfOp::create(b, results, both(is_uniform, is_aligned), /*withElseRegion=*/true);
  }

  Registers load_runs(mlir::VectorType type, llvm::ArrayRef<Run> runs) override {
    mlir::scf::IfOp choice = choose_width(type, runs, llvm::SmallVector<mlir::Type>(runs.size(), type));
    const mlir::OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToStart(choice.thenBlock());
    mlir::scf::YieldOp::create(b, llvm::map_to_vector(runs, [&](const Run& run) {
                                 return load_if(lane(run.mask, 0), type, run.address, alignment_of(type));
                               }));
    b.setInsertionPointToStart(choice.elseBlock());
    mlir::scf::YieldOp::create(
        b, llvm::map_to_vector(runs, [&](const Run& run) -> Value {
          const mlir::Type element = type.getElementType();
          const auto elements = llvm::map_to_vector(llvm::seq(type.getNumElements()), [&](std::int64_t i) {
            return load_if(lane(run.mask, i), element, advance(run.address, element, index(i)));
          });
          return mlir::vector::FromElementsOp::create(b, type, elements);
        }));
    return choice.getResults();
  }

  void store_runs(llvm::ArrayRef<Value> values, llvm::ArrayRef<Run> runs) override {
    const auto type = mlir::cast<mlir::VectorType>(values[0].getType());
    mlir::scf::IfOp choice = choose_width(type, runs, {});
    const mlir::OpBuilder::InsertionGuard guard(b);
    for (const auto [value, run] : llvm::zip(values, runs)) {
      b.setInsertionPoint(choice.thenYield());
      store_if(lane(run.mask, 0), value, run.address, alignment_of(type));
      b.setInsertionPoint(choice.elseYield());
      for (const std::int64_t i : llvm::seq(type.getNumElements())) {
        store_if(lane(run.mask, i), lane(value, i), advance(run.address, type.getElementType(), index(i)));
      }
    }
  }

  void lower_other(mlir::Operation* op) override {
    if (ring_ != nullptr && !team_ && uses_maps(op)) return fetch_for(block(), *ring_, op);
    llvm::TypeSwitch<mlir::Operation*>(op)
        .Case([&](tile::BlockDotOp dot) { shared_bytes_ = std::max(shared_bytes_, lower_block_dot(block(), dot)); })
        .Case([&](tile::GroupDotOp dot) { lower_dot(dot); })
        .Case([&](tile::StagedLoopOp loop) { lower_loop(loop); })
        .Case([&](tile::SliceDotOp dot) { loop_->lower(dot); })
        .Case([&](tile::BarrierOp) { barrier(); })
        .Case([](tile::MatrixOp) {})
        .Default([&](mlir::Operation* other) { TileLowering::lower_other(other); });
  }

  bool has_gathers() const override { return false; }

  std::string shared_name_;
  std::int64_t threads_;
  Value thread_;
  lanes::Emitter emitter_ = {b, gpu_features};
  StageRing* ring_ = nullptr;
  Value team_;  // null in the warp group that fetches
  std::unique_ptr<StagedLoop> loop_;
  // The ring's shared memory, and what all else uses after it.
  std::int64_t reserved_bytes_ = 0;
  std::int64_t shared_bytes_ = 0;
};

// A known alignment lets LLVM drop the narrow side of choose_width. overlap_kernels fetches what is dereferenceable.
void state_argument_facts(gpu::GPUFuncOp function, tile::KernelOp kernel) {
  mlir::Builder b(kernel);
  for (const unsigned position : llvm::seq(function.getNumArguments())) {
    const ArgumentFacts facts = argument_facts(kernel, position);
    if (facts.is_aligned)
      function.setArgAttr(position, LLVM::LLVMDialect::getAlignAttrName(), b.getI64IntegerAttr(widest_access_bytes));
    if (facts.early_bytes > 0) {
      function.setArgAttr(position, LLVM::LLVMDialect::getDereferenceableAttrName(),
                          b.getI64IntegerAttr(facts.early_bytes));
    }
  }
}

}  // namespace

void lower_to_gpu_kernels(mlir::ModuleOp module) {
  auto b = mlir::ImplicitLocOpBuilder::atBlockBegin(module.getLoc(), module.getBody());
  auto kernels = gpu::GPUModuleOp::create(b, "kernels");
  for (tile::KernelOp kernel : llvm::make_early_inc_range(module.getOps<tile::KernelOp>())) {
    b.setLoc(kernel.getLoc());
    b.setInsertionPointToEnd(kernels.getBody());
    llvm::SmallVector<mlir::Type> types = parameter_types(kernel, global_memory);
    const bool has_maps = kernel.getTensorMaps() > 0;
    if (has_maps) types.append({b.getI64Type(), LLVM::LLVMPointerType::get(b.getContext())});
    auto function = gpu::GPUFuncOp::create(b, kernel.getSymName(), b.getFunctionType(types, {}));
    function->setAttr(gpu::GPUDialect::getKernelFuncAttrName(), b.getUnitAttr());
    function.setKnownBlockSize(llvm::ArrayRef<std::int32_t>{kernel.block_threads(), 1, 1});
    set_parameter_attributes(function, kernel);
    state_argument_facts(function, kernel);
    b.setInsertionPointToStart(&function.front());
    GpuLowering lowering(b, kernel);
    if (has_maps) {
      function->setAttr(mlir::NVVM::NVVMDialect::getMinctasmAttrName(),
                        b.getI32IntegerAttr(static_cast<int>(kernel.getResident())));
      if (kernel.getCluster() > 1)
        function->setAttr(mlir::NVVM::NVVMDialect::getClusterDimAttrName(), b.getDenseI32ArrayAttr({2, 1, 1}));
      lowering.lower_roles(kernel, function.getArguments());
    } else {
      lowering.lower_tasks(kernel, function.getArguments());
    }
    gpu::ReturnOp::create(b);
    b.setInsertionPoint(function);
    lowering.declare_shared_memory();
    kernel.erase();
  }
}

}  // namespace axle::lower
