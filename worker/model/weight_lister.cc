#include "worker/model/weight_lister.h"

namespace pando {

void WeightLister::AddStack(const std::vector<Outputs>& parts, const Inputs& in,
                            MatrixEntry& entry) {
  entry.rows = 0;
  entry.cols = in.range.count;
  entry.leaf_cols = in.leaf_cols;
  std::vector<Slice>& stack = entry.stacks.emplace_back();
  for (const Outputs& out : parts) {
    const std::string name = out.module + ".weight";
    stack.push_back(entry.transposed ? Slice{name, in.inputs, out.outputs, in.range, out.range}
                                     : Slice{name, out.outputs, in.inputs, out.range, in.range});
    entry.rows += out.range.count;
  }
}

void WeightLister::AddMatrix(const std::vector<Outputs>& parts, const Inputs& in,
                             const Weights*& target) {
  list_.matrices.push_back({.target = &target});
  AddStack(parts, in, list_.matrices.back());
}

void WeightLister::AddLinear(const std::vector<Outputs>& parts, const Inputs& in, bool bias,
                             Linear& linear) {
  list_.matrices.push_back(
      {.target = &linear.weights, .transposed = style_.transposed, .int8 = style_.int8});
  AddStack(parts, in, list_.matrices.back());
  if (bias) AddVector(parts, ".bias", linear.bias);
}

void WeightLister::AddNorm(const std::string& module, int size, NormWeights& norm) {
  norm = style_.norm;
  AddVector({Whole(module, size)}, ".weight", norm.scale);
  if (norm.centered) AddVector({Whole(module, size)}, ".bias", norm.bias);
}

void WeightLister::AddVector(const std::vector<Outputs>& parts, const char* suffix,
                             const float*& target) {
  VectorEntry entry = {.target = &target};
  for (const Outputs& out : parts) {
    entry.slices.push_back({out.module + suffix, out.outputs, 0, out.range});
    entry.size += out.range.count;
  }
  list_.vectors.push_back(std::move(entry));
}

}  // namespace pando
