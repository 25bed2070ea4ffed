from polyp_monai.batch.summaries import lost_stretches


def test_only_a_loss_without_an_end_reaches_the_end_of_its_video():
    lost = [{"start": 0.0, "end": 0.0}, {"start": 3.0, "end": None}, {"start": None, "end": None}]
    assert lost_stretches({"duration": 9.0, "lost": lost}) == [[0.0, 0.0], [3.0, 9.0]]
