// Builds graphs, adds gradients, trains them, saves checkpoints and loads SavedModels.
#include "common.h"

static TF_Output mean_square(TF_Output error) {
  return OP("Mean", OP("Square", error), constant(tensor(TF_INT32, SHAPE(2), (int32_t[]){0, 1})));
}

static void feed_exclusive_or(TF_Output x, TF_Output y) {
  feed(x, tensor(TF_FLOAT, SHAPE(4, 2), FLOATS(0, 0, 0, 1, 1, 0, 1, 1)));
  feed(y, tensor(TF_FLOAT, SHAPE(4, 1), FLOATS(0, 1, 1, 0)));
}

static void network_on_reference_variables(void) {
  TF_Output x = source("Placeholder", "x", TF_FLOAT, SHAPE(-1, 2));
  TF_Output y = source("Placeholder", "y", TF_FLOAT, SHAPE(-1, 1));
  TF_Output weights[] = {source("VariableV2", "first", TF_FLOAT, SHAPE(2, 3)),
                         source("VariableV2", "bias", TF_FLOAT, NULL, -1),
                         source("VariableV2", "second", TF_FLOAT, SHAPE(3, 1))};
  TF_OperationDescription* reshaping =
      START("Assign", weights[1], floats(SHAPE(3), FLOATS(0.1, 0.2, -0.3)));
  TF_SetAttrBool(reshaping, "validate_shape", 0);
  TF_Output init = group(OUTPUTS(
      OP("Assign", weights[0], floats(SHAPE(2, 3), FLOATS(0.5, -0.9, 0.8, 0.7, -0.6, -0.4))),
      finish(reshaping), OP("Assign", weights[2], floats(SHAPE(3, 1), FLOATS(0.3, -0.8, 0.5)))));
  TF_Output hidden = OP("Tanh", OP("BiasAdd", OP("MatMul", x, weights[0]), weights[1]));
  TF_Output prediction = OP("MatMul", hidden, weights[2]);
  TF_Output loss = mean_square(OP("Sub", prediction, y));

  feed_exclusive_or(x, y);
  show("before init", &loss, 1);
  TF_Output has_value = OP("IsVariableInitialized", weights[0]);
  show("has value", &has_value, 1);
  run_for_effect(init);
  CHECK();
  show("after init", OUTPUTS(loss, has_value));

  // The graph grows under the session, whose variables stay.
  TF_Output gradients[3], steps[3];
  TF_AddGradients(graph, &loss, 1, weights, 3, NULL, status, gradients);
  CHECK();
  printf("scope: %.10s\n", TF_OperationName(gradients[0].oper));
  show("gradients", gradients, 3);
  for (int at = 0; at < 3; at++) {
    TF_OperationDescription* desc =
        START("ApplyGradientDescent", weights[at], number(0.2), gradients[at]);
    for (int other = 0; other < 3; other++) TF_AddControlInput(desc, gradients[other].oper);
    steps[at] = finish(desc);
  }
  TF_Output train = group(steps, 3);
  for (int step = 1; step <= 300; step++) {
    run_for_effect(train);
    CHECK();
    if (step < 3 || step % 100 == 0) show("loss", &loss, 1);
  }
  show("weights", weights, 3);
  stop_feeding();
  feed(x, tensor(TF_FLOAT, SHAPE(2, 2), FLOATS(1, 0, 1, 1)));
  show("prediction", &prediction, 1);
  stop_feeding();

  // A fed tensor reaches the gradients too.
  feed(hidden, tensor(TF_FLOAT, SHAPE(1, 3), FLOATS(1, 2, 3)));
  feed(y, tensor(TF_FLOAT, SHAPE(1, 1), FLOATS(1)));
  show("with the hidden layer fed", OUTPUTS(loss, gradients[2]));
  stop_feeding();

  TF_DeleteSession(session, status);
  open_session();
  show("in a new session", weights, 1);
}

static void classifier_on_resource_variables(void) {
  TF_Output x = source("Placeholder", "x", TF_FLOAT, SHAPE(-1, 2));
  TF_Output labels = source("Placeholder", "labels", TF_FLOAT, SHAPE(-1, 2));
  TF_Output handle = source("VarHandleOp", "weights", TF_FLOAT, SHAPE(2, 2));
  TF_Output velocity = source("VarHandleOp", "velocity", TF_FLOAT, SHAPE(2, 2));
  TF_Output weights = read_variable(handle), zeros = floats(SHAPE(2, 2), FLOATS(0, 0, 0, 0));
  TF_Output init = group(
      OUTPUTS(OP("AssignVariableOp", handle, zeros), OP("AssignVariableOp", velocity, zeros)));
  TF_Output losses = OP("SoftmaxCrossEntropyWithLogits", OP("MatMul", x, weights), labels);
  TF_Output loss = OP("Sum", losses, integer(0)), gradient, by_handle;
  TF_AddGradientsWithPrefix(graph, "back", &loss, 1, &weights, 1, NULL, status, &gradient);
  CHECK();
  printf("scope: %.5s\n", TF_OperationName(gradient.oper));
  TF_AddGradientsWithPrefix(graph, "back", &loss, 1, &weights, 1, NULL, status, &by_handle);
  show_code("the same prefix again");
  TF_AddGradients(graph, &loss, 1, &handle, 1, NULL, status, &by_handle);
  CHECK();
  TF_Output train =
      OP("ResourceApplyMomentum", handle, velocity, number(0.1), gradient, number(0.9));

  feed(x, tensor(TF_FLOAT, SHAPE(3, 2), FLOATS(1, 0.5, -1, 1, 0.2, -2)));
  feed(labels, tensor(TF_FLOAT, SHAPE(3, 2), FLOATS(1, 0, 0, 1, 1, 0)));
  show("has value", OUTPUTS(OP("VarIsInitializedOp", handle)));
  show("before init", &weights, 1);
  for (int round = 0; round < 2; round++) {
    run_for_effect(init);
    show("gradients", OUTPUTS(gradient, by_handle));
    for (int step = 0; step < 10; step++) run_for_effect(train);
    CHECK();
    show("trained", OUTPUTS(loss, weights));
  }
  stop_feeding();
}

static void gradients_of_several_tensors(void) {
  TF_Output a = floats(SHAPE(2), FLOATS(1, 2)), unrelated = number(1), found[2];
  TF_Output b = OP("Identity", OP("Mul", a, a));
  TF_Output ys[] = {OP("Mul", a, b), OP("Exp", b)};
  TF_AddGradients(graph, ys, 2, OUTPUTS(a, b), NULL, status, found);
  CHECK();
  show("one source behind the other", found, 2);
  TF_AddGradients(graph, ys, 2, &a, 1, (TF_Output[]){a, floats(SHAPE(2), FLOATS(0, -1))}, status,
                  found);
  CHECK();
  printf("scope: %.12s\n", TF_OperationName(found[0].oper));
  show("initial gradients", found, 1);
  TF_AddGradients(graph, &a, 1, &a, 1, NULL, status, found);
  CHECK();
  show("of itself", found, 1);
  TF_AddGradients(graph, ys, 1, &unrelated, 1, NULL, status, found);
  show_code("unrelated");
  TF_AddGradients(graph, OUTPUTS(OP("StopGradient", b)), &a, 1, NULL, status, found);
  printf("stopped: code %d, null %d\n", TF_GetCode(status), found[0].oper == NULL);
}

static TF_Output restored(TF_Output path, const char* name) {
  TF_OperationDescription* desc = START("RestoreV2", path, constant(strings(1, &name, 1)),
                                        constant(strings(1, LIST(const char*, ""))));
  TF_SetAttrTypeList(desc, "dtypes", LIST(TF_DataType, TF_FLOAT));
  return finish(desc);
}

static void checkpoints(void) {
  char part[512], whole[512];
  snprintf(part, sizeof part, "%s/parts/part", getenv("SCRATCH"));
  snprintf(whole, sizeof whole, "%s/whole", getenv("SCRATCH"));
  TF_Output variable = source("VariableV2", "v", TF_FLOAT, SHAPE(2));
  TF_Output path = source("Placeholder", "path", TF_STRING, SCALAR);
  TF_OperationDescription* desc = START("SaveV2", constant(strings(0, LIST(const char*, part))),
                                        constant(strings(1, LIST(const char*, "v"))),
                                        constant(strings(1, LIST(const char*, ""))));
  TF_AddInputList(desc, &variable, 1);
  TF_Output save = finish(desc);
  desc = START("MergeV2Checkpoints", constant(strings(1, LIST(const char*, part))), path);
  TF_AddControlInput(desc, save.oper);
  TF_Output merge = finish(desc), restore = OP("Assign", variable, restored(path, "v"));
  TF_Output add = OP("AssignAdd", variable, floats(SHAPE(2), FLOATS(10, 20)));

  feed(path, strings(0, LIST(const char*, whole)));
  run_for_effect(restore);
  printf("no checkpoint: failed %d\n", TF_GetCode(status) != TF_OK);
  run_for_effect(OP("Assign", variable, floats(SHAPE(2), FLOATS(1, 2))));
  for (int round = 0; round < 2; round++) {
    run_for_effect(merge);
    CHECK();
    show("changed", &add, 1);
    show("restored", &restore, 1);
    show("changed", &add, 1);
  }
  stop_feeding();
}

static void saved_models(void) {
  close_all();
  load("examples/digits/saved_model", "serve");
  CHECK();
  float pixels[2 * 28 * 28];
  for (int at = 0; at < 28 * 28; at++) {
    pixels[at] = at % 28 >= 13 && at % 28 < 16 ? 255 : 0;
    pixels[28 * 28 + at] = at / 28 == 6 || at % 28 + at / 56 == 22 ? 255 : 0;
  }
  TF_Output image = named("serving_default_image", 0);
  show_shape("image", image);
  feed(image, tensor(TF_FLOAT, SHAPE(2, 28, 28, 1), pixels));
  show("digits", OUTPUTS(named("StatefulPartitionedCall", 0), named("StatefulPartitionedCall", 1)));
  // A weight that was a constant so far is overwritten.
  TF_Output bias = named("sequential/dense/bias", 0);
  run_for_effect(OP("AssignVariableOp", bias, floats(SHAPE(10), (float[10]){[4] = 100})));
  CHECK();
  show("with another bias", OUTPUTS(named("StatefulPartitionedCall", 0)));
  stop_feeding();
  close_all();

  load(FIXTURES "version_one", "serve");
  CHECK();
  feed(named("x", 0), tensor(TF_FLOAT, SHAPE(1, 2), FLOATS(1, 2)));
  TF_Output product = named("product", 0), gradient;
  TF_AddGradients(graph, &product, 1, fed, 1, NULL, status, &gradient);
  CHECK();
  show("version one", OUTPUTS(product, gradient));
  stop_feeding();
  close_all();

  load(FIXTURES "text/tables", "serve");
  CHECK();
  feed(named("look_up_words", 0), strings(1, LIST(const char*, "cat", "dog", "emu")));
  for (int index = 0; index < 5; index++) {
    show("tables", OUTPUTS(named("StatefulPartitionedCall_1", index)));
  }
  stop_feeding();
  close_all();

  load("examples/digits/saved_model", "train");
  show_code("other tags");
  close_all();
  load("examples", "serve");
  show_code("no model");
}

int main(void) {
  printf("%s\n", TF_Version());
  section("reference variables", network_on_reference_variables);
  section("resource variables", classifier_on_resource_variables);
  section("gradients", gradients_of_several_tensors);
  section("checkpoints", checkpoints);
  section("SavedModels", saved_models);
  return 0;
}
