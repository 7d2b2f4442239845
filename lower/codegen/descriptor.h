// Puts an AxleProgram into an object.
#pragma once

#include <string>
#include <vector>

#include <axle/abi.h>

#include "lower/codegen/backend.h"

namespace axle::lower {

struct VariantCode {
  std::string name;
  Code code;
};

inline std::string program_symbol(const AxleProgram& program) { return std::string(program.name) + "_program"; }

// Links the variants' host modules into one, whose only exported symbol is `program` with these variants.
std::unique_ptr<llvm::Module> link_program(const AxleProgram& program, std::vector<VariantCode> variants);

}  // namespace axle::lower
