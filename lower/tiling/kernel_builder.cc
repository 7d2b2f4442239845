#include "lower/tiling/kernel_builder.h"

#include <mlir/Dialect/SCF/IR/SCF.h>

namespace axle::lower {

using mlir::Value;

KernelBuilder::KernelBuilder(mlir::Operation* op, std::int64_t threads, const Extent& tasks)
    : Builder(op->getLoc(), op->getContext()), host_(op->getLoc(), op) {
  written_.kernel = tile::KernelOp::create(*this, "kernel", threads);
  written_.tasks = tasks;
  createBlock(&written_.kernel->getRegion(), {}, getI64Type(), getLoc());
  capture(host_.extent(tasks));
}

WrittenKernel KernelBuilder::finish(const Extent& bytes, const Extent& operations) && {
  written_.bytes = bytes;
  written_.operations = operations;
  if (!tensor_maps_.empty()) {
    written_.kernel->setTensorMaps(tensor_maps_.size());
    written_.arguments.push_back(host_.integer(0));
  }
  for (const auto& [buffer, words] : tensor_maps_) {
    written_.arguments.push_back(buffer);
    for (const Extent& word : words) written_.arguments.push_back(host_.extent(word));
  }
  return std::move(written_);
}

std::int64_t KernelBuilder::tensor_map(Value buffer, const std::vector<Extent>& words) {
  const std::pair map(buffer, words);
  if (!llvm::is_contained(tensor_maps_, map)) tensor_maps_.push_back(map);
  return llvm::find(tensor_maps_, map) - tensor_maps_.begin();
}

Value KernelBuilder::capture(Value outer) {
  mlir::Block* body = written_.kernel->getBody();
  const auto position = llvm::find(written_.arguments, outer) - written_.arguments.begin();
  if (position < std::ssize(written_.arguments)) return body->getArgument(position + 1);
  written_.arguments.push_back(outer);
  return body->addArgument(outer.getType(), outer.getLoc());
}

Value KernelBuilder::extent(const Extent& extent) {
  if (extent.is_static()) return integer(extent.constant());
  Value& outer = extents_[ir::ExtentAttr::get(context, extent)];
  if (!outer) outer = host_.extent(extent);
  return capture(outer);
}

Value KernelBuilder::scratch(DType dtype, std::int64_t elements, llvm::StringRef name) {
  Value& buffer = scratch_[name];
  if (buffer && !name.empty()) return buffer;
  const InsertionGuard guard(*this);
  setInsertionPointToStart(written_.kernel->getBody());
  return buffer = tile::ScratchOp::create(*this, tile::BufferType::get(context, tile::scalar_type(context, dtype)),
                                          elements);
}

Value KernelBuilder::load(const Address& place, std::optional<DType> dtype) {
  tile::Dims dims(tile::dims_of(place.offset));
  if (place.along) dims.push_back(*place.along);
  if (place.mask) llvm::append_range(dims, tile::dims_of(place.mask));
  const mlir::Type type = tile::value_type(context, dtype.value_or(tile::dtype_of(place.buffer)), dims);
  return tile::LoadOp::create(*this, type, place.buffer, place.offset, place.mask,
                              place.along ? place.along->name : nullptr);
}

void KernelBuilder::store(Value value, const Address& place, bool is_streaming) {
  tile::StoreOp::create(*this, value, place.buffer, place.offset, place.mask, place.along ? place.along->name : nullptr,
                        is_streaming);
}

void KernelBuilder::when(Value condition, llvm::function_ref<void()> body) {
  auto branch = mlir::scf::IfOp::create(*this, condition, /*withElseRegion=*/false);
  const InsertionGuard guard(*this);
  const Scope scope(tiles_);
  setInsertionPointToStart(branch.thenBlock());
  body();
}

Carries KernelBuilder::choose(Value condition, llvm::function_ref<Carries()> yes, llvm::function_ref<Carries()> no) {
  const auto branch = [&](llvm::function_ref<Carries()> body) {
    return [this, body](mlir::OpBuilder& inside, mlir::Location) {
      const InsertionGuard guard(*this);
      restoreInsertionPoint(inside.saveInsertionPoint());
      mlir::scf::YieldOp::create(*this, scoped(body));
    };
  };
  mlir::OpBuilder outside = *this;
  return mlir::scf::IfOp::create(outside, getLoc(), condition, branch(yes), branch(no)).getResults();
}

Carries KernelBuilder::repeat(Value begin, Value end, std::int64_t step, const Carries& carries,
                              llvm::function_ref<Carries(Value, const Carries&)> body) {
  if (tile::known_integer(begin) && tile::known_integer(begin) == tile::known_integer(end)) return carries;
  auto loop = mlir::scf::ForOp::create(*this, begin, end, integer(step), carries,
                                       [](mlir::OpBuilder&, mlir::Location, Value, mlir::ValueRange) {});
  const InsertionGuard guard(*this);
  const Scope scope(tiles_);
  setInsertionPointToEnd(loop.getBody());
  mlir::scf::YieldOp::create(*this, body(loop.getInductionVar(), Carries(loop.getRegionIterArgs())));
  return loop.getResults();
}

}  // namespace axle::lower
