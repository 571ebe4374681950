"""An admin adds Slurm or Kubernetes, and a user picks it in the usual form."""

import pytest
from playwright.sync_api import expect

from tests.browser.inspection import faults_of
from tests.support.engines import EngineServer, kubernetes_settings

pytestmark = pytest.mark.full


def test_from_adding_a_cluster_to_a_job_that_waits_and_one_that_runs(sign_in, slurm, tmp_path):
    with EngineServer(tmp_path / "home", env=slurm.env) as server:
        page = sign_in(server)
        page.goto("/console/clusters/")
        page.get_by_role("button", name="Add Slurm").click()
        dialog = page.locator("#new-slurm")
        dialog.get_by_label("Name", exact=True).fill("hpc")
        dialog.get_by_label("Account").fill("two words")
        dialog.get_by_role("button", name="Test connection").click()
        expect(dialog.get_by_text("Use no spaces, quotes or #.")).to_be_visible()
        dialog.get_by_label("Account").fill("")
        dialog.get_by_label("Seconds between polls").fill("0.5")
        dialog.get_by_role("button", name="Test connection").click()
        expect(dialog.locator(".checks")).to_contain_text("Partitions that are up: ")
        dialog.get_by_role("button", name="Add", exact=True).click()
        page.get_by_role("button", name="Import from sinfo").click()
        page.get_by_role("row", name="gpu.h100.2").get_by_role("button", name="Change").click()
        dialog = page.get_by_role("dialog", name="Change gpu.h100.2")
        expect(dialog.get_by_label("GRES")).to_have_value("gpu:h100")
        dialog.get_by_label("Partition").fill("closed")
        dialog.get_by_role("button", name="Save").click()
        expect(page.get_by_role("row", name="gpu.h100.2")).to_contain_text("closed")
        assert faults_of(page, "slurm-cluster") == []

        for instance in ("gpu.h100.2", "cpu.1"):
            page.goto(f"/jobs/new/?clone={server.run('echo $((6 * 7))', cluster='local')['id']}")
            page.get_by_label("Cluster").select_option("hpc")
            expect(page.locator(".instances")).to_contain_text("Slurm decides")
            page.get_by_role("radio", name=instance, exact=True).check()
            page.get_by_role("button", name="Launch", exact=True).click()
            expect(page.locator("#submitted")).to_contain_text("#SBATCH --partition=")
            if instance == "cpu.1":
                expect(page.locator("#log-tail")).to_contain_text("42")
            else:
                expect(page.locator("#job-waiting")).to_contain_text("pending: PartitionDown")
            assert faults_of(page, f"slurm-job-{instance}") == []


def test_from_adding_kubernetes_to_a_job_with_its_manifests(sign_in, kubernetes, tmp_path):
    with EngineServer(tmp_path / "home") as server:
        page = sign_in(server)
        page.goto("/console/clusters/")
        page.get_by_role("button", name="Add Kubernetes").click()
        dialog = page.locator("#new-kubernetes")
        dialog.get_by_label("Name", exact=True).fill("cloud")
        for name, value in kubernetes_settings(kubernetes, server.home).items():
            dialog.locator(f"[name$='{name}']").fill(value)
        dialog.get_by_role("button", name="Test connection").click()
        expect(dialog.locator(".checks")).to_contain_text("API server")
        assert faults_of(page, "kubernetes-test") == []
        dialog.get_by_role("button", name="Add", exact=True).click()
        page.get_by_role("button", name="Import from its nodes").click()
        expect(page.get_by_role("row", name="h100.80g.1")).to_contain_text("Kubernetes decides")
        assert faults_of(page, "kubernetes-cluster") == []

        job_id = server.submit("echo $((6 * 7))", cluster="cloud", instance="cpu.1", image=kubernetes.busybox)
        page.goto(f"/jobs/{job_id}/")
        expect(page.locator("#log-tail")).to_contain_text("42", timeout=120_000)
        expect(page.locator("#submitted")).to_contain_text("completionMode: Indexed")
        assert faults_of(page, "kubernetes-job") == []
