from envsolve.probe import gpu_code


def test_an_arch_list_in_each_spelling():
    archs = ["8.6", "8.9", "12.0+PTX"]
    assert [gpu_code.arch_name(gpu_code.sm_of(arch)) for arch in archs] == ["8.6", "8.9", "12.0"]
    assert gpu_code.filled("{sms} {families} {arch_list}", archs) == (
        "86;89;120 80;120 8.6;8.9;12.0+PTX"
    )
    assert gpu_code.sms_in(" ".join(gpu_code.gencode_flags(archs))) == (86, 89, 120)


def test_gencode_flags_keep_a_letter_and_add_ptx():
    assert gpu_code.gencode_flags(["9.0a", "7.5+PTX"]) == [
        "-gencode=arch=compute_90a,code=sm_90a",
        "-gencode=arch=compute_75,code=sm_75",
        "-gencode=arch=compute_75,code=compute_75",
    ]
