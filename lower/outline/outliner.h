// Fills in an outline while a model passes through the compiler. Passes hand locations on, so a location of its own
// for each op tells which launches the op went into.
#pragma once

#include <string>

#include <llvm/ADT/SetVector.h>
#include <llvm/ADT/StringMap.h>
#include <llvm/IR/Module.h>

#include "lower/dialect/tile.h"
#include "lower/outline/outline.h"

namespace axle::lower {

// The methods stand in the order of the stages. A caller may stop after any.
class Outliner {
 public:
  // Takes a model in the axle dialect, and changes its locations.
  explicit Outliner(mlir::ModuleOp module);

  void read_nests(mlir::ModuleOp module);
  // The same module, once each of those nests is a launch.
  void read_launches(mlir::ModuleOp module, const std::string& variant);
  void read_kernels(mlir::ModuleOp module);
  void read_llvm(const llvm::Module& module);
  void read_machine_code(llvm::StringRef text, bool is_ptx);

  outline::Outline take() && { return std::move(outline_); }

 private:
  // A location like the op's that nothing else has.
  mlir::Location mark(mlir::Operation* op);
  outline::Place place_of(mlir::Location location);

  void read_ops(mlir::Block& block, int parent, outline::Function& function);
  void read_steps(mlir::Block& block, int parent, outline::Function& function);
  outline::Step read_launch(mlir::Operation* nest, outline::Function& function);
  int buffer_number(mlir::Value value, outline::Function& function);

  outline::Outline outline_;
  int marks_ = 0;
  llvm::StringMap<int> files_;
  llvm::StringMap<ir::WeightOp> weights_;
  // Positions within a function.
  llvm::DenseMap<mlir::Value, int> values_;
  llvm::DenseMap<mlir::Location, int> ops_;
  llvm::DenseMap<mlir::Location, int> steps_;
  llvm::DenseMap<mlir::Value, int> buffers_;
};

// With U+FFFD for each byte that is not.
std::string as_utf8(llvm::StringRef text);

// A nest as statements for people to read, with `$0` for the first of `buffers`, to which it adds those that it uses.
std::string formula_of(mlir::Operation* nest, llvm::SetVector<mlir::Value>& buffers);
// A scalar of a launch program, as in `up_to(token, 512) >= 4`.
std::string formula_of(mlir::Value value);

}  // namespace axle::lower
