from tests.parts.addresses import ids_in, pages
from tests.parts.center import browser_of
from tests.parts.programs import need_node_package

SERIOUS = """async () => {
    const found = [];
    for (const [theme, options] of [["light", {}], ["dark", {runOnly: ["color-contrast"]}]]) {
        document.documentElement.classList.toggle("dark", theme === "dark");
        document.getAnimations().filter(each => each instanceof CSSTransition).forEach(each => each.finish());
        const {violations} = await axe.run({...options, resultTypes: ["violations"]});
        for (const {id, nodes} of violations.filter(each => ["serious", "critical"].includes(each.impact)))
            found.push(...nodes.map(node => `${id}, ${theme}: ${node.html.slice(0, 240)}`));
    }
    return found;
}"""


def test_axe_finds_nothing_serious_on_any_page_light_or_dark(center, page_of):
    axe = (need_node_package("axe-core", 18) / "axe.min.js").read_text()
    ids, found = ids_in(center), {}
    # The API's own page is Swagger's, and the pages that delete differ only in their words.
    urls = [url for url in pages(browser_of("admin"), ids) if "/delete/" not in url or "/server/" in url]
    visits = {"admin": urls, "ops1": ["/try/?tool=shop_refund", f"/approvals/{ids['approval']}/", "/approvals/"]}
    for user, its_urls in (visits | {None: ["/accounts/login/"]}).items():
        page = page_of(user)
        for url in its_urls:
            page.goto(center.url + url)
            page.evaluate(axe)
            found |= dict.fromkeys(page.evaluate(SERIOUS), url)
    assert len(urls) > 60
    assert not found, "\n".join(f"{url} {fault}" for fault, url in found.items())
