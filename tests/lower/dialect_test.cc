// Both dialects print what they parse.
#include <gtest/gtest.h>
#include <mlir/Dialect/SCF/IR/SCF.h>
#include <mlir/Parser/Parser.h>

#include "lower/dialect/tile.h"
#include "tests/lower/traced.h"

namespace axle::lower {
namespace {

// It has a check, a split reduction chosen at the call, scratch, prefetches and streaming stores.
Module varied_model() {
  return traced([](Builder b) {
    const Value table = b.param("table", DType::f32, {{"vocab", 9000}, {"column", 3001}});
    const Value rows = nn::embedding(table, b.input("ids", DType::i64, {{"row", up_to(5000)}}), "vocab");
    b.output("shares", nn::softmax(rows, "column"));
    b.output("best", argmax(cast<bf16>(rows), "row"));
  });
}

std::string reprinted(const std::string& text) {
  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  context.loadDialect<tile::TileDialect, mlir::scf::SCFDialect>();
  const auto module = mlir::parseSourceString<mlir::ModuleOp>(text, &context);
  std::string result;
  llvm::raw_string_ostream stream(result);
  if (module) module.get().print(stream, mlir::OpPrintingFlags().enableDebugInfo());
  return result + "\n";
}

TEST(Dialects, ATracedModelParsesBackToTheSameCode) {
  const Module module = varied_model();
  const Module parsed = checked(Module::parse(dump(module, Stage::axle), "model.mlir"));
  EXPECT_EQ(dump(parsed, Stage::axle), dump(module, Stage::axle));
  EXPECT_EQ(dump(parsed, Stage::tiles), dump(module, Stage::tiles));
}

TEST(Dialects, NestsAndTilesParseBack) {
  const Module module = varied_model();
  for (const std::string& text :
       {dump(module, Stage::fused), dump(module, Stage::tiles), dump(module, Stage::tiles, AXLE_CUDA)}) {
    EXPECT_EQ(reprinted(text), text);
  }
}

TEST(Dialects, AByteOrderMarkAndCarriageReturnsChangeNothing) {
  const std::string text = dump(varied_model(), Stage::axle);
  std::string saved = "\xEF\xBB\xBF";
  for (const char c : text) saved += c == '\n' ? std::string("\r\n") : std::string(1, c);
  EXPECT_EQ(dump(checked(Module::parse(saved, "model.mlir")), Stage::axle), text);
}

}  // namespace
}  // namespace axle::lower
