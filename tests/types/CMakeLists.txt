axle_add_test(types_test SOURCES extent_test.cc infer_test.cc narrow_float_test.cc LIBRARIES axle_types)
