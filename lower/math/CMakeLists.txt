target_sources(axle_lower PRIVATE exponential.cc lanes.cc logarithm.cc math.cc periodic.cc)
