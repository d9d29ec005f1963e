from netready.daemon.probe_loop import MOST_REASONS, Tally


def test_reasons_without_end_make_a_bounded_number_of_labels():
    tally = Tally()

    labels = {tally.reason_label(f"Error{number}") for number in range(1000)}

    assert len(labels) == MOST_REASONS + 1
    assert (tally.reason_label("Error0"), tally.reason_label("Error999")) == ("Error0", "Other")
