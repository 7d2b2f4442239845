// Each function here mirrors one struct of <axle/abi.h>, field for field.
#include "lower/codegen/descriptor.h"

#include <llvm/IR/Constants.h>
#include <llvm/Linker/Linker.h>

#include "lower/codegen/launch_programs.h"

namespace axle::lower {
namespace {

using llvm::Constant;

class DescriptorWriter {
 public:
  explicit DescriptorWriter(llvm::Module& module) : module_(module) {}

  // `suffix` is what link_program added to the names of the variant's functions.
  Constant* variant(const AxleProgram& program, const std::string& name, const std::vector<KernelCode>& kernels,
                    const std::string& suffix) {
    const auto function = [&](const std::string& symbol) { return module_.getFunction(symbol + suffix); };
    Constant* entries = array(program.functions, program.function_count, [&](const AxleFunctionInfo& info) {
      return record({function(workspace_symbol(info.name)), function(run_symbol(info.name)), null()});
    });
    Constant* table = array(kernels.data(), std::ssize(kernels), [&](const KernelCode& kernel) {
      const auto code_for = [&](AxleTarget target) {
        return program.target == target ? function(kernel.name) : null();
      };
      return record({text(kernel.name), number(kernel.argument_count), code_for(AXLE_CPU), code_for(AXLE_CUDA_EMULATED),
                     number(kernel.threads), number(kernel.shared_bytes), number(kernel.tensor_maps),
                     number(kernel.is_paired ? 1 : 0), number(kernel.is_persistent ? 1 : 0)});
    });
    return record({text(name), entries, number(std::ssize(kernels)), table});
  }

  Constant* program(const AxleProgram& program, const std::vector<Constant*>& variants) {
    const auto state_extent = [&](const AxleStateExtent& use) {
      return record({number(use.before), number(use.after)});
    };
    const auto function = [&](const AxleFunctionInfo& info) {
      return record({text(info.name), number(info.input_count), number(info.output_count),
                     tensors(info.arguments, info.input_count + info.output_count), number(info.dynamic_count),
                     number(info.formula_count), formulas(info.formulas, info.formula_count),
                     number(info.state_extent_count),
                     array(info.state_extents, info.state_extent_count, state_extent)});
    };
    const auto check = [&](const AxleCheckInfo& info) {
      return record({number(info.kind), text(info.argument), text(info.axis), text(info.source)});
    };
    const auto image = [&](const AxleImage& info) {
      return record({number(info.capability), number(info.is_ptx), bytes(info.data, info.size), number(info.size)});
    };
    const auto shard = [&](const AxleShard& info) {
      return record({number(info.part), number(info.start), number(info.whole), number(info.size)});
    };
    const auto sharding = [&](const AxleSharding& info) {
      return record({text(info.axis), number(info.fingerprint), array(info.functions, program.function_count, shard)});
    };
    return record({number(program.abi_version), text(program.name), number(program.target),
                   number(program.weight_count), tensors(program.weights, program.weight_count),
                   number(program.function_count), array(program.functions, program.function_count, function),
                   number(program.check_count), array(program.checks, program.check_count, check),
                   number(std::ssize(variants)), array(variants.data(), std::ssize(variants), std::identity()),
                   number(program.image_count), array(program.images, program.image_count, image),
                   array(program.sharding, program.sharding != nullptr ? 1 : 0, sharding)});
  }

 private:
  Constant* tensors(const AxleTensorInfo* infos, std::int64_t count) {
    return array(infos, count, [&](const AxleTensorInfo& info) {
      std::int64_t size = size_of(static_cast<DType>(info.dtype));
      for (const AxleAxisInfo& axis : llvm::ArrayRef(info.axes, info.rank)) size *= axis.size;
      Constant* axes = array(info.axes, info.rank, [&](const AxleAxisInfo& axis) {
        return record({text(axis.name), number(axis.size), number(axis.dynamic)});
      });
      return record({text(info.name), number(info.dtype), number(info.rank), axes,
                     info.data != nullptr ? bytes(info.data, size) : null(), number(info.paneled), number(info.kind),
                     number(info.initial.kind), real(info.initial.first), real(info.initial.second),
                     number(info.flags)});
    });
  }

  Constant* formulas(const AxleFormula* all, std::int64_t count) {
    return array(all, count, [&](const AxleFormula& formula) {
      return record({number(formula.kind), number(formula.left), number(formula.right)});
    });
  }

  Constant* number(std::int64_t value) const {
    return llvm::ConstantInt::getSigned(llvm::Type::getInt64Ty(module_.getContext()), value);
  }
  Constant* real(double value) const { return number(std::bit_cast<std::int64_t>(value)); }
  Constant* null() const { return llvm::ConstantPointerNull::get(llvm::PointerType::get(module_.getContext(), 0)); }
  static Constant* record(llvm::ArrayRef<Constant*> fields) { return llvm::ConstantStruct::getAnon(fields); }

  // Equal contents are stored once.
  Constant* pointer_to(Constant* contents, std::uint64_t alignment) {
    llvm::GlobalVariable*& global = globals_[contents];
    if (global == nullptr) {
      global = new llvm::GlobalVariable(module_, contents->getType(), /*isConstant=*/true,
                                        llvm::GlobalValue::PrivateLinkage, contents);
    }
    global->setAlignment(std::max(global->getAlign().valueOrOne(), llvm::Align(alignment)));
    return global;
  }

  Constant* text(llvm::StringRef value) {
    return pointer_to(llvm::ConstantDataArray::getString(module_.getContext(), value), 1);
  }

  Constant* bytes(const void* data, std::int64_t size) {
    const llvm::StringRef contents(static_cast<const char*>(data), size);
    return pointer_to(llvm::ConstantDataArray::getString(module_.getContext(), contents, /*AddNull=*/false),
                      AXLE_ALIGNMENT);
  }

  template <class T, class Write>
  Constant* array(const T* items, std::int64_t count, Write write) {
    if (count == 0) return null();
    return pointer_to(record(llvm::map_to_vector(llvm::ArrayRef(items, count),
                                                 [&](const T& item) -> Constant* { return write(item); })),
                      sizeof(std::int64_t));
  }

  llvm::Module& module_;
  llvm::DenseMap<Constant*, llvm::GlobalVariable*> globals_;
};

}  // namespace

std::unique_ptr<llvm::Module> link_program(const AxleProgram& program, std::vector<VariantCode> variants) {
  const llvm::Module& first = *variants.front().code.host;
  auto module = std::make_unique<llvm::Module>(program.name, first.getContext());
  module->setTargetTriple(first.getTargetTriple());
  module->setDataLayout(first.getDataLayout());
  DescriptorWriter writer(*module);
  std::vector<Constant*> records;
  for (auto& [name, code] : variants) {
    // Profilers show these names.
    const std::string suffix = "." + std::string(program.name) + "." + name;
    for (llvm::Function& function : *code.host) {
      if (!function.isDeclaration()) function.setName(function.getName() + suffix);
    }
    llvm::Linker::linkModules(*module, std::move(code.host));
    records.push_back(writer.variant(program, name, code.kernels, suffix));
  }
  for (llvm::Function& function : *module) {
    if (!function.isDeclaration()) function.setLinkage(llvm::GlobalValue::InternalLinkage);
  }
  Constant* contents = writer.program(program, records);
  auto* exported =
      llvm::cast<llvm::GlobalVariable>(module->getOrInsertGlobal(program_symbol(program), contents->getType()));
  exported->setConstant(true);
  exported->setInitializer(contents);
  return module;
}

}  // namespace axle::lower
