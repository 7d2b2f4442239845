// All that a trace program needs. It includes nothing but Axle's headers and the standard library.
#pragma once

#include <axle/axis.h>
#include <axle/builder.h>
#include <axle/layers.h>
#include <axle/nn.h>
#include <axle/ops.h>
#include <axle/scan.h>
#include <axle/sequence.h>
#include <axle/tensor.h>
#include <axle/training.h>
#include <axle/window.h>
