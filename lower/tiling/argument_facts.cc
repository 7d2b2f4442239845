#include "lower/tiling/argument_facts.h"

namespace axle::lower {
namespace {

constexpr llvm::StringLiteral aligned_name = "aligned";
constexpr llvm::StringLiteral early_name = "early_bytes";
// More would push the weights of the kernels before out of the cache.
constexpr std::int64_t most_early_bytes = 16 << 20;

// How many elements from the first on the access is sure to reach, without a gap.
std::int64_t leading_elements(const Access& access) {
  std::int64_t elements = 1;
  for (std::size_t round = 0; round < access.indices().size(); ++round) {
    for (const auto [term, index] : llvm::enumerate(access.indices())) {
      auto axis = index.getDefiningOp<tile::AxisOp>();
      if (!axis || axis.getExtent().least() == 0) return 0;
      if (access.stride(term) == Extent(elements)) elements *= axis.getExtent().least();
    }
  }
  return elements;
}

}  // namespace

void note_argument_facts(const Nest& nest, WrittenKernel& written) {
  const auto aligned = llvm::map_to_vector(written.arguments, [](mlir::Value argument) {
    return mlir::isa<tile::TemporaryOp, tile::WeightOp>(argument.getDefiningOp());
  });
  llvm::SmallVector<std::int64_t> early(written.arguments.size());
  for (const Access& access : nest.accesses) {
    // A chain may read only the live part of a cache.
    if (!access.buffer().getDefiningOp<tile::WeightOp>() || access.is_update() || !nest.nested.empty()) continue;
    const std::int64_t bytes = leading_elements(access) * size_of(tile::dtype_of(access.buffer()));
    const auto* argument = llvm::find(written.arguments, access.buffer());
    if (argument != written.arguments.end() && bytes <= most_early_bytes)
      early[argument - written.arguments.begin()] = bytes;
  }
  mlir::Builder b(nest.op->getContext());
  (*written.kernel)->setAttr(aligned_name, b.getDenseBoolArrayAttr(aligned));
  (*written.kernel)->setAttr(early_name, b.getDenseI64ArrayAttr(early));
}

ArgumentFacts argument_facts(tile::KernelOp kernel, std::size_t argument) {
  const auto aligned = kernel->getAttrOfType<mlir::DenseBoolArrayAttr>(aligned_name);
  const auto early = kernel->getAttrOfType<mlir::DenseI64ArrayAttr>(early_name);
  if (!aligned || !early || argument >= aligned.asArrayRef().size()) return {};
  return {aligned[argument], early[argument]};
}

}  // namespace axle::lower
