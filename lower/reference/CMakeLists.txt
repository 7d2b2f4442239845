target_sources(axle_lower PRIVATE evaluator.cc number.cc reference.cc)
