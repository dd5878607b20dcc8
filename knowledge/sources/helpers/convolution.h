#ifndef ATEN_CONVOLUTION_HELPERS
#define ATEN_CONVOLUTION_HELPERS
// The gradients of cuDNN's convolutions, done by ATen. torch.backends.cudnn stands for the three flags.
#include <ATen/ATen.h>
inline std::tuple<at::Tensor, at::Tensor> aten_convolution_transpose_backward(
    const at::Tensor& input, const at::Tensor& grad, const at::Tensor& weight, at::IntArrayRef padding, at::IntArrayRef output_padding,
    at::IntArrayRef stride, at::IntArrayRef dilation, int64_t groups, bool, bool, bool, std::array<bool, 2> mask) {
  auto all = at::convolution_backward(grad, input, weight, {}, stride, padding, dilation, true, output_padding, groups, {mask[0], mask[1], false});
  return std::make_tuple(std::get<0>(all), std::get<1>(all));
}
inline std::tuple<at::Tensor, at::Tensor> aten_convolution_backward(
    const at::Tensor& input, const at::Tensor& grad, const at::Tensor& weight, at::IntArrayRef padding,
    at::IntArrayRef stride, at::IntArrayRef dilation, int64_t groups, bool, bool, bool, std::array<bool, 2> mask) {
  const std::vector<int64_t> none(input.dim() - 2, 0);
  auto all = at::convolution_backward(grad, input, weight, {}, stride, padding, dilation, false, none, groups, {mask[0], mask[1], false});
  return std::make_tuple(std::get<0>(all), std::get<1>(all));
}
inline at::Tensor aten_convolution_backward_input(
    at::IntArrayRef input_size, const at::Tensor& grad, const at::Tensor& weight, at::IntArrayRef padding,
    at::IntArrayRef stride, at::IntArrayRef dilation, int64_t groups, bool, bool, bool = true) {
  return std::get<0>(aten_convolution_backward(grad.new_empty(input_size), grad, weight, padding, stride, dilation, groups, false, false, true, {true, false}));
}
inline at::Tensor aten_convolution_backward_weight(
    at::IntArrayRef weight_size, const at::Tensor& grad, const at::Tensor& input, at::IntArrayRef padding,
    at::IntArrayRef stride, at::IntArrayRef dilation, int64_t groups, bool, bool, bool = true) {
  return std::get<1>(aten_convolution_backward(input, grad, grad.new_empty(weight_size), padding, stride, dilation, groups, false, false, true, {false, true}));
}
#endif
