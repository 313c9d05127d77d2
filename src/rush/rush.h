#pragma once

// Everything that a C++ program needs: tensors, every operator, random numbers, autograd and saved models.

#include "rush/api.h"
#include "rush/autograd/engine.h"
#include "rush/autograd/forward.h"
#include "rush/autograd/variable.h"
#include "rush/core/generator.h"
#include "rush/core/tensor.h"
#include "rush/core/thread_state.h"
#include "rush/graph/model.h"
#include "rush/ops/arithmetic.h"
