#include "lower/codegen/load_object.h"

#include <llvm/ExecutionEngine/Orc/LLJIT.h>

namespace axle::lower {

absl::StatusOr<std::shared_ptr<const AxleProgram>> load_object(const std::string& object, const std::string& symbol) {
  const auto failure = [](llvm::Error error) {
    return absl::InternalError("could not load the compiled object: " + llvm::toString(std::move(error)));
  };
  auto created = llvm::orc::LLJITBuilder().setPlatformSetUp(llvm::orc::setUpInactivePlatform).create();
  if (!created) return failure(created.takeError());
  const std::shared_ptr<llvm::orc::LLJIT> linker = std::move(*created);
  linker->getMainJITDylib().addToLinkOrder(*linker->getProcessSymbolsJITDylib());
  if (llvm::Error error = linker->addObjectFile(llvm::MemoryBuffer::getMemBufferCopy(object)))
    return failure(std::move(error));
  auto address = linker->lookup(symbol);
  if (!address) return failure(address.takeError());
  return std::shared_ptr<const AxleProgram>(linker, address->toPtr<const AxleProgram*>());
}

}  // namespace axle::lower
