// Crops 2 x 4 pixels around all four landmarks, turned so that the first two are level.
!matrix = tensor<1x4x4xf32>

func.func @main(%landmarks: tensor<1x4x3xf32>, %image: tensor<1x4x6x1xf32>, %points: tensor<1x2x3xf32>) -> (tensor<1x4x2x1xf32>, tensor<1x2x3xf32>) {
  %matrix = "tfl.custom"(%landmarks) {custom_code = "Landmarks2TransformMatrix", custom_option = "left_rotation_idx\00right_rotation_idx\00output_height\00output_width\00scale_x\00scale_y\00subset_idxs\00\04\00\01\02\03\04\04\04\04target_rotation_radians\00\08\7EZMoB\3B\34\20\00\00\0A\00\00\00\01\00\00\00\08\00\00\00\00\00\00\00\04\00\00\00\02\00\00\00\01\00\00\00\00\00\80\3F\00\00\80\3FO\00\00\00\00\00\00\00\06\06\06\06\0E\0E\28\0E\28\26\01"} : (tensor<1x4x3xf32>) -> !matrix
  %crop = "tfl.custom"(%image, %matrix) {custom_code = "TransformTensorBilinear", custom_option = "output_height\00output_width\00\02\1C\0F\02\01\02\04\02\04\04\04\24\01"} : (tensor<1x4x6x1xf32>, !matrix) -> tensor<1x4x2x1xf32>
  %back = "tfl.custom"(%points, %matrix) {custom_code = "TransformLandmarks"} : (tensor<1x2x3xf32>, !matrix) -> tensor<1x2x3xf32>
  return %crop, %back : tensor<1x4x2x1xf32>, tensor<1x2x3xf32>
}
