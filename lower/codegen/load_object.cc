#include "lower/codegen/load_object.h"

#include <llvm/ExecutionEngine/Orc/LLJIT.h>
#include <llvm/ExecutionEngine/Orc/ObjectLinkingLayer.h>

namespace axle::lower {

absl::StatusOr<std::shared_ptr<const AxleProgram>> load_object(const std::string& object, const std::string& symbol) {
  const auto failure = [](llvm::Error error) {
    return absl::InternalError("could not load the compiled object: " + llvm::toString(std::move(error)));
  };
  auto created = llvm::orc::LLJITBuilder().setPlatformSetUp(llvm::orc::setUpInactivePlatform).create();
  if (!created) return failure(created.takeError());
  const std::shared_ptr<llvm::orc::LLJIT> linker = std::move(*created);
  linker->getMainJITDylib().addToLinkOrder(*linker->getProcessSymbolsJITDylib());
  auto graph = llvm::jitlink::createLinkGraphFromObject(llvm::MemoryBufferRef(object, symbol),
                                                        linker->getExecutionSession().getSymbolStringPool());
  if (!graph) return failure(graph.takeError());
  // No exception passes through generated code, and linking its unwind tables takes time cubic in its functions.
  if (llvm::jitlink::Section* tables = (*graph)->findSectionByName(".eh_frame")) (*graph)->removeSection(*tables);
  auto& layer = llvm::cast<llvm::orc::ObjectLinkingLayer>(linker->getObjLinkingLayer());
  if (llvm::Error error = layer.add(linker->getMainJITDylib(), std::move(*graph))) return failure(std::move(error));
  auto address = linker->lookup(symbol);
  if (!address) return failure(address.takeError());
  return std::shared_ptr<const AxleProgram>(linker, address->toPtr<const AxleProgram*>());
}

}  // namespace axle::lower
