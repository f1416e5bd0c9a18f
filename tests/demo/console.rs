//! A visitor's walk through the console, in Chromium.

use nix::sys::signal::Signal;

use crate::page::Page;
use crate::start_console;

const OPEN_CELLS: &str = "[...document.querySelectorAll('td.open')]
    .map((cell) => cell.parentNode.dataset.listener[0] + cell.dataset.party[0]).join(' ')";

/// Whether the page's own speaker is playing something.
const AUDIBLE: &str = "{
    if (!window.ear) {
        const audio = new AudioContext();
        const source = audio.createMediaStreamSource(document.querySelector('#speaker').srcObject);
        window.ear = source.connect(audio.createAnalyser());
    }
    const samples = new Float32Array(ear.fftSize);
    ear.getFloatTimeDomainData(samples);
    !document.querySelector('#speaker').paused && Math.max(...samples) > 0.05
}";

/// Each button with its open cells, as the initials of listener and source.
const SCENES: [(&str, &str); 9] = [
    ("hold", "ch sd ds"),
    ("hold_listening", "cs cd sd ds"),
    ("merged", "cs sc"),
    ("translated", "cs cd ac sc sa ds"),
    ("merged_with_agent", "ca cs ac as sc sa"),
    ("merged_with_both", "ca cs cd ac as sc sa sd dc ds"),
    ("off", "ca ac sd ds"),
    ("translated", "cs cd ac sc sa ds"),
    ("whisper", "cs ac as sc sa"),
];

/// Waits until the meter of a source (`col`) or a listener (`row`) is past halfway.
async fn expect_level(page: &mut Page, scope: &str, party: &str) {
    let heading = format!("document.querySelector('th[scope={scope}][data-party={party}]')");
    page.expect(
        &format!("{heading}.style.getPropertyValue('--level') > 0.5"),
        true,
    )
    .await;
}

async fn call(page: &mut Page) {
    page.expect_text("#summary", "Press Call").await;
    page.press("#call").await;
    page.expect_text("#status", "Connected").await;
    page.expect(OPEN_CELLS, "ca ac").await;
    page.expect(AUDIBLE, true).await;
}

#[tokio::test]
async fn a_visitor_calls_presses_every_phase_and_hangs_up() {
    let (mut demo, url) = start_console().await;
    let mut page = Page::open(&url, "").await;
    call(&mut page).await;
    expect_level(&mut page, "col", "caller").await;

    for (scene, open_cells) in SCENES {
        page.press(&format!("button[value={scene}]")).await;
        page.expect(OPEN_CELLS, open_cells).await;
        if scene == "merged_with_agent" {
            // An agent must still be speaking once translation is over.
            expect_level(&mut page, "col", "agent").await;
        }
    }
    page.expect_text("#caption", "offer a refund").await;
    page.expect_text("#caption span", "heard by the specialist")
        .await;
    expect_level(&mut page, "col", "agent").await;
    if let Some(path) = std::env::var_os("CONSOLE_SCREENSHOT") {
        tokio::time::sleep(std::time::Duration::from_millis(1000)).await;
        std::fs::write(path, page.screenshot_png().await).unwrap();
    }

    assert_eq!(
        page.evaluate("document.body.innerText.includes('agent_left')")
            .await,
        false
    );

    page.press("#end-consult").await;
    page.expect(OPEN_CELLS, "ca ac").await;
    page.expect_text("#events", "completed").await;
    page.press("button[value=hold]").await;
    page.expect(OPEN_CELLS, "ch sd ds").await;
    page.press("#call").await;
    page.expect_text("#events", "caller_left").await;
    page.expect_text("#status", "No call").await;

    assert!(page.errors.is_empty(), "{:?}", page.errors);
    let outside =
        "performance.getEntriesByType('resource').some((load) => !load.name.startsWith(origin))";
    assert_eq!(page.evaluate(outside).await, false);

    demo.signal(Signal::SIGINT);
    assert!(demo.exit().await.success());
    page.expect_text("#problem", "The demo has stopped").await;
}

#[tokio::test]
async fn a_visitor_with_no_microphone_can_still_listen() {
    let (_demo, url) = start_console().await;
    let refuse = "navigator.mediaDevices.getUserMedia = () => Promise.reject(new Error('denied'))";
    let mut page = Page::open(&url, refuse).await;
    call(&mut page).await;
    page.expect_text("#problem", "no microphone").await;
}
