target_sources(axle_lower PRIVATE formula.cc graph.cc outliner.cc)
