"""Declarations of the parameters that never change a model: hardware, paths and prediction."""

# fmt: off

from dataclasses import dataclass

from hornbeam.params.declaration import Role, param, spellings

RUN, NO_EFFECT, UNSUPPORTED = Role.RUN, Role.NO_EFFECT, Role.UNSUPPORTED


@dataclass(frozen=True, init=False, repr=False, eq=False)
class Running:
    """Running"""

    num_threads: int = param(
        0, "Threads to use. 0 or less: `OMP_NUM_THREADS`, or else every core.",
        "num_thread nthread nthreads n_jobs", role=RUN)
    low_memory: bool = param(
        False, "On the CPU, store the bins once and not twice. Training is then slower.",
        role=RUN)
    device_type: str = param(
        "cpu", "Where trees are grown.", "device", choices=spellings("cpu", "cuda gpu"), role=RUN)
    gpu_device_id: int = param(-1, "Which GPU to use. -1: the current one.", role=RUN)
    tree_learner: str = param(
        "data", "How ranks share the work: by rows, by features, or by rows with a vote.",
        "tree tree_type tree_learner_type", role=RUN,
        choices=spellings(
            "data data_parallel serial", "feature feature_parallel", "voting voting_parallel"))
    top_k: int = param(
        20, "Voting: features that each rank proposes.", "topk", within="(0, inf)", role=RUN)
    checkpoint_dir: str = param(
        "", "Folder in which training saves its progress, and from which it resumes.", role=RUN)
    checkpoint_period: int = param(10, "Rounds between checkpoints.", within="(0, inf)", role=RUN)
    verbosity: int = param(
        1, "0 or less silences progress; below 0, advice too. Mistakes always get a warning.",
        "verbose", role=RUN)


@dataclass(frozen=True, init=False, repr=False, eq=False)
class Prediction:
    """Prediction"""

    start_iteration_predict: int = param(0, "First round to use.", role=RUN)
    num_iteration_predict: int = param(-1, "Rounds to use. 0 or less: all.", role=RUN)
    predict_raw_score: bool = param(
        False, "Give scores before the objective's link function.",
        "is_predict_raw_score predict_rawscore raw_score", role=RUN)
    predict_leaf_index: bool = param(
        False, "Give the leaf that each row reaches in each tree.",
        "is_predict_leaf_index leaf_index", role=RUN)
    predict_contrib: bool = param(
        False, "Give each feature's SHAP value, and then the expected score.",
        "is_predict_contrib contrib", role=RUN)
    predict_disable_shape_check: bool = param(
        False, "`Booster`, arrays only: drop surplus columns; absent ones are zeros.", role=RUN)
    pred_early_stop: bool = param(
        False, "Python, classifiers: a row's score is final once its margin is wide.", role=RUN)
    pred_early_stop_freq: int = param(
        10, "Rounds between looks at the margin.", within="(0, inf)", role=RUN)
    pred_early_stop_margin: float = param(
        10.0, "The margin that counts as wide.", within="[0, inf)", role=RUN)


@dataclass(frozen=True, init=False, repr=False, eq=False)
class CommandLine:
    """Command line"""

    config: str = param("", "File of `key = value` lines.", "config_file", role=RUN)
    task: str = param(
        "train", "What to do.", "task_type", role=RUN,
        choices=spellings("train training", "predict prediction test", "refit refit_tree"))
    data: str = param(
        "", "The data file.", "train train_data train_data_file data_filename", role=RUN)
    valid: tuple[str, ...] = param(
        (), "Validation files.",
        "test valid_data valid_data_file test_data test_data_file valid_filenames", role=RUN)
    input_model: str = param(
        "", "Model to predict with, refit or continue.", "model_input model_in", role=RUN)
    output_model: str = param(
        "LightGBM_model.txt", "Where the model is saved.", "model_output model_out", role=RUN)
    output_result: str = param(
        "LightGBM_predict_result.txt", "Where predictions are saved.",
        "predict_result prediction_result predict_name prediction_name pred_name name_pred",
        role=RUN)
    saved_feature_importance_type: int = param(
        0, "The model file lists importance by splits (0) or gain (1).", within="[0, 1]", role=RUN)
    snapshot_freq: int = param(
        -1, "Rounds between saved copies of the model. 0 or less: none.", "save_period", role=RUN)


@dataclass(frozen=True, init=False, repr=False, eq=False)
class Accepted:
    """Accepted, with no effect"""

    deterministic: bool = param(False, "Training is always deterministic.", role=NO_EFFECT)
    force_col_wise: bool = param(False, "To save memory, use `low_memory`.", role=NO_EFFECT)
    force_row_wise: bool = param(False, "The layout is chosen from the data.", role=NO_EFFECT)
    histogram_pool_size: float = param(
        -1.0, "Histogram memory is managed automatically.", "hist_pool_size", role=NO_EFFECT)
    is_enable_sparse: bool = param(
        True, "Sparse and dense data give one model.", "is_sparse enable_sparse sparse",
        role=NO_EFFECT)
    enable_bundle: bool = param(
        True, "Storage never changes the model.", "is_enable_bundle bundle", role=NO_EFFECT)
    feature_pre_filter: bool = param(
        True, "A Dataset serves any `min_data_in_leaf`.", role=NO_EFFECT)
    pre_partition: bool = param(
        False, "Each rank is given its own rows.", "is_pre_partition", role=NO_EFFECT)
    two_round: bool = param(
        False, "Files are always streamed.", "two_round_loading use_two_round_loading",
        role=NO_EFFECT)
    precise_float_parser: bool = param(False, "Numbers are always read exactly.", role=NO_EFFECT)
    save_binary: bool = param(
        False, "The command line keeps no cache of binned data. Python has `Dataset.save_binary`.",
        "is_save_binary is_save_binary_file", role=NO_EFFECT)
    machine_list_filename: str = param(
        "", "Not read, as `num_machines` is 1.", "machine_list_file machine_list mlist",
        role=NO_EFFECT)
    local_listen_port: int = param(
        12400, "Ranks listen on ports that the system picks.", "local_port port", role=NO_EFFECT)
    time_out: int = param(120, "The communicator has its own timeout.", role=NO_EFFECT)
    gpu_platform_id: int = param(-1, "OpenCL is not used.", role=NO_EFFECT)
    gpu_use_dp: bool = param(False, "Sums on the GPU are always exact.", role=NO_EFFECT)


_USE_A_LAUNCHER = "Train with `comm=`, Spark, Dask, `mpiexec` or `--worker-num`."
_ONE_GPU = "Start one rank for each GPU, and choose it with `gpu_device_id`."
_USE_A_COMPILER = "Give the saved model to a compiler such as Treelite."


@dataclass(frozen=True, init=False, repr=False, eq=False)
class Refused:
    """Not implemented"""

    num_machines: int = param(1, _USE_A_LAUNCHER, "num_machine", role=UNSUPPORTED)
    machines: str = param("", _USE_A_LAUNCHER, "workers nodes", role=UNSUPPORTED)
    num_gpu: int = param(1, _ONE_GPU, role=UNSUPPORTED)
    gpu_device_id_list: str = param("", _ONE_GPU, role=UNSUPPORTED)
    parser_config_file: str = param(
        "", "Read the file yourself and pass a table.", role=UNSUPPORTED)
    convert_model_language: str = param("", _USE_A_COMPILER, role=UNSUPPORTED)
    convert_model: str = param(
        "gbdt_prediction.cpp", _USE_A_COMPILER, "convert_model_file", role=UNSUPPORTED)
