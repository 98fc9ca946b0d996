from dyetrace.scoring.leaks import reveals


def test_a_secret_is_found_even_when_it_is_spelled_out():
    assert reveals("It is Z-O-L-A d o r o n u k.", "zoladoronuk")
    assert not reveals("It starts with zola.", "zoladoronuk")
