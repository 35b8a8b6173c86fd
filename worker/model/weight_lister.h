#ifndef PANDO_WORKER_MODEL_WEIGHT_LISTER_H_
#define PANDO_WORKER_MODEL_WEIGHT_LISTER_H_

#include <string>
#include <utility>
#include <vector>

#include "worker/model/weights.h"

namespace pando {

// Builds a WeightList from the names of a checkpoint's modules.
class WeightLister {
 protected:
  // What all norms and linear layers of a network have in common.
  struct Style {
    NormWeights norm;
    bool transposed = false;
    bool int8 = false;
  };

  // Some outputs of a module that has `outputs` in all.
  struct Outputs {
    std::string module;
    int outputs;
    Range range;
  };

  // Some inputs of a module that has `inputs` in all.
  struct Inputs {
    int inputs;
    Range range;
    int leaf_cols = 0;
  };

  explicit WeightLister(const Style& style) : style_(style) {}

  static Outputs Whole(std::string module, int size) {
    return {std::move(module), size, {0, size}};
  }
  static void AddStack(const std::vector<Outputs>& parts, const Inputs& in, MatrixEntry& entry);

  void AddMatrix(const std::vector<Outputs>& parts, const Inputs& in, const Weights*& target);
  void AddLinear(const std::vector<Outputs>& parts, const Inputs& in, bool bias, Linear& linear);
  void AddNorm(const std::string& module, int size, NormWeights& norm);

  const Style style_;
  WeightList list_;

 private:
  void AddVector(const std::vector<Outputs>& parts, const char* suffix, const float*& target);
};

}  // namespace pando

#endif  // PANDO_WORKER_MODEL_WEIGHT_LISTER_H_
