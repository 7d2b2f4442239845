// Text that breaks a rule is refused with its line and the rule.
// RUN: split-file %s %t

// RUN: not %dump %t/missing_axis.mlir 2>&1 | FileCheck %s --check-prefix=MISSING_AXIS
// MISSING_AXIS: missing_axis.mlir:4: 'axle.reduce' op AxisNotFound: there is no axis 'b'

// RUN: not %dump %t/wrong_result.mlir 2>&1 | FileCheck %s --check-prefix=WRONG_RESULT
// WRONG_RESULT: 'axle.reduce' op gives i32[], not f32[]

// RUN: not %dump %t/other_extent.mlir 2>&1 | FileCheck %s --check-prefix=OTHER_EXTENT
// OTHER_EXTENT: 'axle.map' op ShapeMismatch:

// RUN: not %dump %t/no_broadcast.mlir 2>&1 | FileCheck %s --check-prefix=NO_BROADCAST
// NO_BROADCAST: an operand lacks some of the result's axes; broadcast it first

// RUN: not %dump %t/operand_count.mlir 2>&1 | FileCheck %s --check-prefix=OPERAND_COUNT
// OPERAND_COUNT: 'axle.map' op add takes 2 operands

// RUN: not %dump %t/repeated_axis.mlir 2>&1 | FileCheck %s --check-prefix=REPEATED_AXIS
// REPEATED_AXIS: DuplicateAxis:

// RUN: not %dump %t/negative_extent.mlir 2>&1 | FileCheck %s --check-prefix=NEGATIVE_EXTENT
// NEGATIVE_EXTENT: an extent cannot be negative

// RUN: not %dump %t/unbound_extent.mlir 2>&1 | FileCheck %s --check-prefix=UNBOUND_EXTENT
// UNBOUND_EXTENT: has the extent up_to(a, 4), which no input of the function has

// RUN: not %dump %t/two_bounds.mlir 2>&1 | FileCheck %s --check-prefix=TWO_BOUNDS
// TWO_BOUNDS: has two bounds for the dynamic axis 'a'

// RUN: not %dump %t/short_constant.mlir 2>&1 | FileCheck %s --check-prefix=SHORT_CONSTANT
// SHORT_CONSTANT: has 3 bytes, but its type has 4

// RUN: not %dump %t/large_number.mlir 2>&1 | FileCheck %s --check-prefix=LARGE_NUMBER
// LARGE_NUMBER: DTypeMismatch: the number is no u8

// RUN: not %dump %t/undeclared_param.mlir 2>&1 | FileCheck %s --check-prefix=UNDECLARED_PARAM
// UNDECLARED_PARAM: has no axle.weight of its name and type

// RUN: not %dump %t/bad_name.mlir 2>&1 | FileCheck %s --check-prefix=BAD_NAME
// BAD_NAME: has the name 'x; y', which is no C identifier

// RUN: not %dump %t/repeated_name.mlir 2>&1 | FileCheck %s --check-prefix=REPEATED_NAME
// REPEATED_NAME: repeats the argument name 'x'

// RUN: not %dump %t/no_output.mlir 2>&1 | FileCheck %s --check-prefix=NO_OUTPUT
// NO_OUTPUT: has no output

// RUN: not %dump %t/narrowing_dot.mlir 2>&1 | FileCheck %s --check-prefix=NARROWING_DOT
// NARROWING_DOT: 'axle.dot' op DTypeMismatch: products of f32 cannot be summed as f16

// RUN: not %dump %t/missing_part.mlir 2>&1 | FileCheck %s --check-prefix=MISSING_PART
// MISSING_PART: 'axle.split' op ShapeMismatch: the parts of axis 'a' multiply to 0

// RUN: not %dump %t/long_slice.mlir 2>&1 | FileCheck %s --check-prefix=LONG_SLICE
// LONG_SLICE: 'axle.slice' op IndexOutOfRange: the slice a = 3 is longer than its axis

//--- missing_axis.mlir
module @m {
  axle.func "f" {
    %x = axle.input "x" : !axle.tensor<f32, a = 2>
    %y = axle.reduce sum %x over ["b"] : (!axle.tensor<f32, a = 2>) -> !axle.tensor<f32>
  }
}

//--- wrong_result.mlir
module @m {
  axle.func "f" {
    %x = axle.input "x" : !axle.tensor<f32, a = 2>
    %y = axle.reduce argmax %x over ["a"] : (!axle.tensor<f32, a = 2>) -> !axle.tensor<f32>
  }
}

//--- other_extent.mlir
module @m {
  axle.func "f" {
    %x = axle.input "x" : !axle.tensor<f32, a = 2>
    %y = axle.input "y" : !axle.tensor<f32, a = 3>
    %z = axle.map add %x, %y : (!axle.tensor<f32, a = 2>, !axle.tensor<f32, a = 3>) -> !axle.tensor<f32, a = 2>
  }
}

//--- no_broadcast.mlir
module @m {
  axle.func "f" {
    %x = axle.input "x" : !axle.tensor<f32, a = 2>
    %y = axle.input "y" : !axle.tensor<f32>
    %z = axle.map add %x, %y : (!axle.tensor<f32, a = 2>, !axle.tensor<f32>) -> !axle.tensor<f32, a = 2>
  }
}

//--- operand_count.mlir
module @m {
  axle.func "f" {
    %x = axle.input "x" : !axle.tensor<f32>
    %y = axle.map add %x : (!axle.tensor<f32>) -> !axle.tensor<f32>
  }
}

//--- repeated_axis.mlir
module @m {
  axle.func "f" {
    %x = axle.input "x" : !axle.tensor<f32, a = 2, a = 3>
  }
}

//--- negative_extent.mlir
module @m {
  axle.func "f" {
    %x = axle.input "x" : !axle.tensor<f32, a = -2>
  }
}

//--- unbound_extent.mlir
module @m {
  axle.func "f" {
    %x = axle.iota : !axle.tensor<i32, a = up_to(4)>
  }
}

//--- two_bounds.mlir
module @m {
  axle.func "f" {
    %x = axle.input "x" : !axle.tensor<f32, a = up_to(4)>
    %y = axle.input "y" : !axle.tensor<f32, a = up_to(5)>
  }
}

//--- short_constant.mlir
module @m {
  axle.func "f" {
    %x = axle.constant "abc" : !axle.tensor<f32, a = 1>
  }
}

//--- large_number.mlir
module @m {
  axle.func "f" {
    %x = axle.full(300) : !axle.tensor<u8>
  }
}

//--- undeclared_param.mlir
module @m {
  axle.func "f" {
    %x = axle.param "w" : !axle.tensor<f32>
  }
}

//--- bad_name.mlir
module @m {
  axle.func "f" {
    %x = axle.input "x; y" : !axle.tensor<f32>
  }
}

//--- repeated_name.mlir
module @m {
  axle.func "f" {
    %x = axle.input "x" : !axle.tensor<f32>
    axle.output "x" %x : !axle.tensor<f32>
  }
}

//--- no_output.mlir
module @m {
  axle.func "f" {
    %x = axle.input "x" : !axle.tensor<f32>
  }
}

//--- narrowing_dot.mlir
module @m {
  axle.func "f" {
    %x = axle.input "x" : !axle.tensor<f32>
    %y = axle.dot %x, %x over [] : (!axle.tensor<f32>, !axle.tensor<f32>) -> !axle.tensor<f16>
  }
}

//--- missing_part.mlir
module @m {
  axle.func "f" {
    %x = axle.input "x" : !axle.tensor<f32, a = 2>
    %y = axle.split %x, "a" = ["b", "c"] : (!axle.tensor<f32, a = 2>) -> !axle.tensor<f32, b = 2>
  }
}

//--- long_slice.mlir
module @m {
  axle.func "f" {
    %x = axle.input "x" : !axle.tensor<f32, a = 2>
    %i = axle.full(0) : !axle.tensor<i32>
    %y = axle.slice %x from %i along "a" : (!axle.tensor<f32, a = 2>, !axle.tensor<i32>) -> !axle.tensor<f32, a = 3>
  }
}
