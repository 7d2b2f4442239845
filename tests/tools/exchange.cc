// A model for exchanging tensors with Python, with a function for each element type.
#include <axle/axle.h>
using namespace axle;

AXLE_MODEL(exchange, b) {
  const Value x = b.input("x", DType::f32, {{"row", up_to(2048)}, {"column", up_to(2048)}});
  b.output("doubled", x * 2);
  b.output("total", sum(x));

  const auto echo = [&](const std::string& name, DType dtype) {
    const Builder function = b.function("echo_" + name);
    function.output("y", function.input("x", dtype, {{"row", 3}}));
  };
  echo("float64", DType::f64);
  echo("float16", DType::f16);
  echo("bfloat16", DType::bf16);
  echo("int64", DType::i64);
  echo("int32", DType::i32);
  echo("int8", DType::i8);
  echo("uint8", DType::u8);
  echo("bool", DType::boolean);
}
