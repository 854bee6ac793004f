import signal


def test_the_demo_shows_each_simulated_pump_and_stops_by_itself(start):
    demo = start("demo", "--seconds", 3).ended()
    assert "simulated" in demo.errors
    assert "from 3 sensors, 0 rejected" in demo.errors
    for shown in ("pump1  running", "pump2  idle", "pump3  running"):
        assert shown in demo.output


def test_ctrl_c_ends_the_demo_cleanly(start):
    assert "0 rejected" in start("demo").has_written(1).stop(signal.SIGINT).errors
