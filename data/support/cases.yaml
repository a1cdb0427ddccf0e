# Cases for corpus.jsonl, the help centre and handbook of Tarnvault, a fictional service.
# The documents and questions are model-written, and the cases are model-labelled.
# Grades: 2 = answers the question (or one part of a multi-document question), 1 = helps.
cases:
  # Direct: asked in the vocabulary of the documents.
  - id: annual-refund-window
    question: How long do I have to ask for a refund of an annual subscription?
    answers:
      - An annual subscription is refunded in full if you ask within 30 days of the charge.
    relevant: {billing/refunds: 2}
    required_evidence: ["within 30 days of the charge"]
    must_contain: [30 days]
    answerable: true
    tags: [direct, critical]

  - id: solo-price
    question: How much does the Solo plan cost?
    answers:
      - Solo costs €8 a month or €80 a year, before VAT.
    relevant: {plans/solo: 2}
    required_evidence: ["€8 a month or €80 a year"]
    forbidden: [handbook/*]   # the staff's handbook
    answerable: true
    tags: [direct]

  - id: trash-retention
    question: How long do deleted files stay in the trash?
    answers:
      - They stay for 30 days on Free, Plus and Solo, and for 120 days on Team and Enterprise.
    relevant: {restore/trash: 2}
    required_evidence: ["30 days on Free, Plus and Solo", "120 days on Team and Enterprise"]
    answerable: true
    tags: [direct, critical]

  - id: vault-passphrase-forgotten
    question: What can I do if I forget my Private Vault passphrase?
    answers:
      - Use the 24-word recovery key to set a new passphrase; without it the contents are unrecoverable.
    relevant: {security/encryption: 2, account/password-reset: 1}
    required_evidence: ["24-word recovery key"]
    answerable: true
    tags: [direct, critical]

  - id: account-deletion-cooling-off
    question: How long is the cooling-off period after I delete my account?
    answers:
      - The cooling-off period lasts 14 days.
      - You have 14 days to sign in and reverse the deletion.
    relevant: {account/deletion: 2}
    required_evidence: ["14-day cooling-off period"]
    answerable: true
    tags: [direct, critical]

  - id: sev1-status-page
    question: How soon must a SEV1 incident be posted on the status page?
    answers:
      - A SEV1 incident must be posted within 15 minutes and updated every 30 minutes.
    relevant: {handbook/incident-response: 2}
    required_evidence: ["post on the status page within 15 minutes"]
    answerable: true
    tags: [direct, critical]

  - id: free-storage
    question: How much storage does the Free plan include?
    answers:
      - The Free plan includes 5 GB of storage.
    relevant: {plans/free: 2}
    required_evidence: ["5 GB of storage"]
    answerable: true
    tags: [direct]

  - id: plus-retirement-date
    question: When will the Plus plan be retired?
    answers:
      - Plus will be retired on 30 June 2027.
    relevant: {plans/plus-legacy: 2}
    required_evidence: ["retired on 30 June 2027"]
    answerable: true
    tags: [direct]

  - id: link-traffic-cap-solo
    question: What is the daily traffic cap for share links on Solo?
    answers:
      - On Solo, link traffic is capped at 200 GB a day.
    relevant: {sharing/links: 2}
    required_evidence: ["200 GB a day on Plus and Solo"]
    answerable: true
    tags: [direct]

  - id: enterprise-version-history
    question: How long is version history kept on the Enterprise plan?
    answers:
      - Enterprise keeps 365 days of version history.
    relevant: {plans/enterprise: 2, restore/versions: 1}
    required_evidence: ["365 days of version history"]
    answerable: true
    tags: [direct]

  - id: declined-charge-retries
    question: When is a declined renewal charge retried?
    answers:
      - It is retried 3, 7 and 14 days after the first attempt.
    relevant: {billing/failed-payments: 2}
    required_evidence: ["3, 7 and 14 days after the first attempt"]
    answerable: true
    tags: [direct, critical]

  - id: bank-transfer
    question: Can I pay by bank transfer?
    answers:
      - Yes, but only for annual orders of €1,000 or more.
    relevant: {billing/payment-methods: 2}
    required_evidence: ["annual orders of €1,000 or more"]
    answerable: true
    tags: [direct]

  - id: reissue-invoice
    question: Can an invoice be reissued with a corrected company address?
    answers:
      - Yes, support can reissue an invoice with corrected details within 90 days of its date.
    relevant: {billing/invoices-vat: 2}
    required_evidence: ["within 90 days of its date"]
    answerable: true
    tags: [direct]

  - id: downgrade-timing
    question: When does a plan downgrade take effect?
    answers:
      - A downgrade takes effect at the next renewal.
    relevant: {billing/changing-plans: 2}
    required_evidence: ["takes effect at the next renewal"]
    answerable: true
    tags: [direct]

  - id: reset-link-lifetime
    question: How long is a password reset link valid?
    answers:
      - The link is valid for 45 minutes and works once.
    relevant: {account/password-reset: 2}
    required_evidence: ["valid for 45 minutes"]
    filters: {doctype: guide}   # sent with the question; any other result breaks a check
    answerable: true
    tags: [direct]

  - id: windows-log-location
    question: Where does the desktop app write its log files on Windows?
    answers:
      - On Windows, log files are written to %LOCALAPPDATA%\Tarnvault\Logs.
    relevant: {desktop/install-windows: 2}
    required_evidence: ['%LOCALAPPDATA%\Tarnvault\Logs']
    answerable: true
    tags: [direct]

  - id: macos-minimum-version
    question: Which macOS version does the current desktop app require?
    answers:
      - It requires macOS 13 or later.
    relevant: {desktop/install-macos: 2, releases/desktop-6-5: 2, releases/desktop-6-4: 1}
    required_evidence: ["macOS 13 or later"]
    answerable: true
    tags: [direct]

  - id: linux-login-without-browser
    question: How do I log in to the Linux client on a machine without a browser?
    answers:
      - Run tarn login --device-code and enter the code from another device within 10 minutes.
    relevant: {desktop/linux-cli: 2}
    required_evidence: ["tarn login --device-code"]
    answerable: true
    tags: [direct]

  - id: lan-sync-port
    question: Which port does LAN sync use?
    answers:
      - LAN sync listens on TCP and UDP port 28417.
    relevant: {desktop/network: 2}
    required_evidence: ["TCP and UDP port 28417"]
    answerable: true
    tags: [direct]

  - id: default-backup-interval
    question: How often does computer backup run by default?
    answers:
      - By default a snapshot is taken every 4 hours.
    relevant: {backup/schedule: 2}
    required_evidence: ["every 4 hours"]
    answerable: true
    tags: [direct]

  - id: external-drive-formats
    question: Which formats are supported for external drive backup?
    answers:
      - The drive must be formatted as NTFS, APFS, exFAT or ext4.
    relevant: {backup/external-drives: 2, releases/desktop-6-5: 1}
    required_evidence: ["NTFS, APFS, exFAT or ext4"]
    answerable: true
    tags: [direct]

  - id: audit-log-retention-team
    question: How long are audit log events retained on Team?
    answers:
      - On Team, audit log events are retained for 1 year.
    relevant: {admin/audit-log: 2}
    required_evidence: ["1 year on Team"]
    answerable: true
    tags: [direct]

  - id: swiss-region-location
    question: Where does the Swiss region store files?
    answers:
      - The Swiss region stores files in Zürich, with a replica in Genève.
    relevant: {security/data-regions: 2}
    required_evidence: ["Zürich with a replica in Genève"]
    answerable: true
    tags: [direct]

  - id: error-tv-508
    question: What does error TV-508 mean?
    answers:
      - TV-508 means that the local disk has less than 500 MB free, so downloads cannot continue.
    relevant: {errors/tv-5xx: 2}
    required_evidence: ["local disk has less than 500 MB free"]
    answerable: true
    tags: [direct]

  - id: error-tv-402
    question: Why does the desktop app show error TV-402?
    answers:
      - TV-402 means that the account is read-only because of an unpaid invoice.
    relevant: {errors/tv-4xx: 2, billing/failed-payments: 2}
    required_evidence: ["TV-402"]
    answerable: true
    tags: [direct]

  - id: api-rate-limit-team
    question: What is the API rate limit on the Team plan?
    answers:
      - On Team, each token may make 1,200 requests a minute.
    relevant: {api/tokens-limits: 2}
    required_evidence: ["1,200 requests a minute"]
    answerable: true
    tags: [direct]

  - id: release-windows-arm
    question: Which desktop version introduced a native build for Windows on ARM?
    answers:
      - Version 6.5, released on 20 May 2025, introduced it.
    relevant: {releases/desktop-6-5: 2}
    required_evidence: ["native build for Windows on ARM"]
    answerable: true
    tags: [direct]

  - id: guest-allowance
    question: How many guests can a workspace invite?
    answers:
      - A workspace can have up to 5 guests for each paid seat, free of charge.
    relevant: {admin/roles: 2}
    required_evidence: ["5 guests for each paid seat"]
    answerable: true
    tags: [direct]

  - id: solo-file-size-limit
    question: What is the file size limit on Solo?
    answers:
      - The largest single file that Solo accepts is 100 GB.
    relevant: {plans/solo: 2}
    required_evidence: ["largest single file it accepts is 100 GB"]
    answerable: true
    tags: [direct]

  - id: scim-deactivation
    question: What happens to a member who is deactivated through SCIM?
    answers:
      - The member is suspended in Tarnvault rather than removed.
    relevant: {admin/sso: 2, admin/offboarding: 1}
    required_evidence: ["suspends the member in Tarnvault"]
    answerable: true
    tags: [direct]

  # Paraphrased: a customer's words, with little vocabulary shared with the document.
  - id: billed-twice
    question: You took the money twice this month. Can I get one of the payments back?
    answers:
      - Yes, a duplicate charge is refundable; select the invoice on the Billing page and choose Request refund.
    relevant: {billing/refunds: 2}
    required_evidence: ["duplicate charge"]
    answerable: true
    tags: [paraphrased]

  - id: cheaper-at-university
    question: I'm a student at university. Is there a cheaper deal for me?
    answers:
      - Students at accredited institutions receive 40% off the Solo plan.
    relevant: {billing/discounts: 2}
    required_evidence: ["40% off the Solo plan"]
    answerable: true
    tags: [paraphrased]

  - id: unused-free-account
    question: I use the free tier and haven't logged on in ages. Will you close it for inactivity?
    answers:
      - A Free account is closed and erased after 12 months with no sign-in and no device connection.
    relevant: {plans/free: 2}
    required_evidence: ["no sign-in and no device connection for 12 months"]
    answerable: true
    tags: [paraphrased]

  - id: try-before-buying
    question: Can our company test it for a few weeks before handing over a card?
    answers:
      - Yes, new organisations can try Team for 21 days without a payment card.
    relevant: {plans/team: 2}
    required_evidence: ["try Team for 21 days"]
    answerable: true
    tags: [paraphrased]

  - id: broken-phone-login
    question: My phone broke and it had the six-digit numbers I need for logging in. How do I get in now?
    answers:
      - Enter one of your recovery codes; without one, ask your workspace admin or request a manual reset from support, which takes 72 hours.
    relevant: {account/two-factor: 2, handbook/manual-2fa-reset: 1}
    required_evidence: ["enter a recovery code at the prompt"]
    answerable: true
    tags: [paraphrased]

  - id: stolen-laptop
    question: My work laptop was stolen. Can I erase our documents from it remotely?
    answers:
      - On Team and Enterprise, Remote wipe deletes the local Tarnvault folder the next time the device comes online.
    relevant: {account/devices: 2}
    required_evidence: ["Remote wipe", "next time the device comes online"]
    answerable: true
    tags: [paraphrased]

  - id: app-hogs-connection
    question: Your app hogs my internet and my video calls stutter. Can I slow it down?
    answers:
      - Yes, set a fixed bandwidth limit under Preferences, Network, optionally for certain hours only.
    relevant: {desktop/network: 2, releases/desktop-6-4: 1}
    required_evidence: ["set a fixed bandwidth limit"]
    answerable: true
    tags: [paraphrased]

  - id: clearing-phone-pictures
    question: If I clear pictures off my phone, do they vanish from the cloud as well?
    answers:
      - No, camera upload works in one direction, so the uploaded copies stay.
    relevant: {mobile/camera-upload: 2}
    required_evidence: ["does not remove the uploaded copy"]
    answerable: true
    tags: [paraphrased]

  - id: small-ssd
    question: My SSD is tiny. Can I still see all my stuff without it taking up room?
    answers:
      - Yes, choose Make online-only, and files become placeholders that download when you open them.
    relevant: {sync/online-only: 2}
    required_evidence: ["Make online-only"]
    answerable: true
    tags: [paraphrased]

  - id: simultaneous-edits
    question: A colleague and I edited one spreadsheet at the same moment. Whose edits win?
    answers:
      - The change that reaches the server first keeps the original name, and the other is saved beside it as a conflicted copy.
    relevant: {sync/conflicts: 2}
    required_evidence: ["reaches the server first keeps the original name"]
    answerable: true
    tags: [paraphrased]

  - id: file-missing-on-pc
    question: 'A file I called "Budget: final?" on my Mac never shows up on my PC. Why?'
    answers:
      - Files whose names contain a colon or a question mark are not delivered to Windows computers until they are renamed.
    relevant: {sync/file-names: 2}
    required_evidence: ["not delivered to Windows computers until they are renamed"]
    answerable: true
    tags: [paraphrased]

  - id: lid-closed-at-backup-time
    question: My laptop's lid was shut when it should have backed up. Is the missed run made up later?
    answers:
      - Yes, the missed snapshot starts within 5 minutes of the computer waking.
    relevant: {backup/schedule: 2}
    required_evidence: ["within 5 minutes of it waking"]
    answerable: true
    tags: [paraphrased]

  - id: full-clone
    question: If my hard disk dies, do I get an exact clone I can start up from, software and all?
    answers:
      - No, a backup is not a bootable image; install the system and your programs first, then restore your files.
    relevant: {backup/exclusions: 2, restore/new-computer: 1}
    required_evidence: ["not a bootable image"]
    answerable: true
    tags: [paraphrased]

  - id: saved-over-thesis
    question: I saved over my thesis by accident. How do I get yesterday's draft back?
    answers:
      - Right-click the file, choose Version history and make the earlier version the current one.
    relevant: {restore/versions: 2}
    required_evidence: ["choose Version history"]
    answerable: true
    tags: [paraphrased]

  - id: virus-scrambled-everything
    question: A virus infected my PC, scrambled all my documents and is demanding money. How do I undo that?
    answers:
      - Unlink the infected computer, then use Rewind to return the folder or account to a time just before the attack.
    relevant: {restore/rewind: 2}
    required_evidence: ["unlink any infected computer", "choose Rewind"]
    answerable: true
    tags: [paraphrased]

  - id: post-me-a-disk
    question: Pulling down 4 TB over my rural line would take months. Could you post me a disk?
    answers:
      - Yes, restore by courier sends a snapshot on a USB drive for €39 plus a returnable deposit of €150.
    relevant: {restore/courier-drive: 2}
    required_evidence: ["order a snapshot on a USB drive"]
    answerable: true
    tags: [paraphrased]

  - id: collect-homework
    question: How can pupils hand in homework to me without seeing what the others sent?
    answers:
      - Create a file request; contributors need no account and cannot see each other's submissions.
    relevant: {sharing/file-requests: 2}
    required_evidence: ["cannot see the folder or each other's submissions"]
    answerable: true
    tags: [paraphrased]

  - id: bookkeeper-access
    question: Our bookkeeper needs to get at the receipts but must not see our documents. What do I set her up as?
    answers:
      - Make her a billing admin, a role that sees invoices but has no access to files and takes no paid seat.
    relevant: {admin/roles: 2, billing/invoices-vat: 1}
    required_evidence: ["Billing admins see invoices", "no access to files"]
    answerable: true
    tags: [paraphrased]

  - id: employee-quit
    question: An employee quit and we removed him from the workspace. How long have we got to rescue his stuff?
    answers:
      - An admin has 60 days after removal to transfer his private folder and computer backups to another member.
    relevant: {admin/offboarding: 2}
    required_evidence: ["60 days to transfer"]
    answerable: true
    tags: [paraphrased]

  - id: lawsuit-preservation
    question: We are being sued. How do we stop someone destroying evidence in their files?
    answers:
      - On Enterprise, an admin can place a legal hold on the member, which preserves all of their files and versions.
    relevant: {admin/audit-log: 2}
    required_evidence: ["place a legal hold on a member"]
    answerable: true
    tags: [paraphrased]

  - id: hide-from-provider
    question: Is there a way to make sure nobody who works for you can look at my private papers?
    answers:
      - Put them in Private Vault, which is end-to-end encrypted so that staff cannot read the contents or the file names.
    relevant: {security/encryption: 2}
    required_evidence: ["our staff cannot read the contents"]
    answerable: true
    tags: [paraphrased]

  - id: downtime-compensation
    question: You were down for hours last month. Does our company get any compensation?
    answers:
      - Only Enterprise workspaces do, as a service credit of 10% to 50% of the month's fee when availability falls below 99.9%.
    relevant: {support/sla: 2, plans/enterprise: 1}
    required_evidence: ["entitled to a service credit"]
    answerable: true
    tags: [paraphrased]

  - id: macbook-fans
    question: My MacBook's fans roar and your app eats all the CPU whenever I wake it up. Is there a cure?
    answers:
      - Update to version 6.5, which fixes the full processor load on macOS after waking from sleep.
    relevant: {releases/desktop-6-5: 2, releases/desktop-6-4: 1}
    required_evidence: ["fixes the full processor load"]
    answerable: true
    tags: [paraphrased]

  - id: speak-to-a-human
    question: Can I ring somebody and talk to a real person at the weekend?
    answers:
      - Only Enterprise customers have a telephone line, which is staffed around the clock for urgent problems.
    relevant: {support/response-times: 2}
    required_evidence: ["Enterprise customers also have a telephone line"]
    answerable: true
    tags: [paraphrased]

  # Multi-document: no single document holds the whole answer.
  - id: plus-versus-solo
    question: How much more does Solo cost each month than Plus, and how much more storage does it give?
    answers:
      - Solo costs €2 more a month (€8 against €6) and gives 1 TB more storage (2 TB against 1 TB).
    relevant: {plans/solo: 2, plans/plus-legacy: 2}
    required_evidence: ["€8 a month", "€6 a month"]
    answerable: true
    tags: [multi-document]

  - id: student-annual-price
    question: What would a student pay for a year of Solo?
    answers:
      - A student would pay €48 before VAT, which is 40% off the annual price of €80.
    relevant: {billing/discounts: 2, plans/solo: 2}
    required_evidence: ["40% off the Solo plan", "€80 a year"]
    answerable: true
    tags: [multi-document]

  - id: non-profit-ten-seats
    question: What is the monthly bill for a registered non-profit with 10 Team seats?
    answers:
      - The bill is €98 a month before VAT, which is 30% off 10 seats at €14 each.
    relevant: {billing/discounts: 2, plans/team: 2}
    required_evidence: ["30% off the Team plan", "€14 per seat a month"]
    answerable: true
    tags: [multi-document]

  - id: rewind-reach-on-team
    question: How many days back can Rewind go for a Team workspace?
    answers:
      - Rewind can go back 180 days, the version history window of the Team plan.
    relevant: {restore/rewind: 2, plans/team: 2}
    required_evidence: ["as far as the version history window", "180 days of version history"]
    answerable: true
    tags: [multi-document]

  - id: tv-413-on-plus
    question: I get TV-413 on Plus when uploading a 70 GB video. Why, and would Solo fix it?
    answers:
      - TV-413 means the file exceeds the plan's size limit, which is 50 GB on Plus; Solo accepts up to 100 GB, so it would fix it.
    relevant: {errors/tv-4xx: 2, plans/plus-legacy: 2, plans/solo: 2}
    required_evidence: ["largest single file it accepts is 50 GB", "largest single file it accepts is 100 GB"]
    answerable: true
    tags: [multi-document]

  - id: tv-526-hosts
    question: What causes TV-526, and which hosts does our IT department need to exempt?
    answers:
      - A proxy or antivirus product is intercepting the connection; exempt api.example.com and blocks.example.com from TLS inspection.
    relevant: {errors/tv-5xx: 2, desktop/network: 2}
    required_evidence: ["unexpected certificate", "api.example.com and blocks.example.com"]
    answerable: true
    tags: [multi-document]

  - id: tv-423-wait
    question: What is TV-423, and what is the longest I might have to wait for it to clear?
    answers:
      - TV-423 means that another member has locked the file, and a lock expires after 8 hours.
    relevant: {errors/tv-4xx: 2, sync/conflicts: 2}
    required_evidence: ["another member has locked the file", "lock expires after 8 hours"]
    answerable: true
    tags: [multi-document]

  - id: cancel-with-data
    question: If I cancel Solo while storing 300 GB, what happens to my files in the long run?
    answers:
      - The account moves to the 5 GB Free plan when the paid period ends, and after 180 days over quota the newest uploads are erased until the rest fits.
    relevant: {billing/cancellation: 2, account/over-quota: 2, plans/free: 1}
    required_evidence: ["a personal account moves to the Free plan", "over its quota for 180 days"]
    answerable: true
    tags: [multi-document]

  - id: unattended-deployment
    question: Which packages do we use to roll the app out unattended to both Windows and macOS computers?
    answers:
      - Use the MSI package on Windows, and the PKG package with a configuration profile on macOS.
    relevant: {desktop/install-windows: 2, desktop/install-macos: 2}
    required_evidence: ["use the MSI package", "use the PKG package"]
    answerable: true
    tags: [multi-document]

  - id: cheapest-sso
    question: What is the least we could pay a year to get single sign-on, and what is the first step in setting it up?
    answers:
      - It needs Enterprise, at least €7,200 a year before VAT for 25 seats, and setup starts with a DNS TXT record that proves you control your email domain.
    relevant: {plans/enterprise: 2, admin/sso: 2, plans/team: 1}
    required_evidence: ["€288 per seat a year", "DNS TXT record"]
    answerable: true
    tags: [multi-document]

  - id: recovery-codes-and-proofs
    question: How many recovery codes do I get, and what proof does support want if I have lost them all?
    answers:
      - You get ten codes; without them, support wants two of a recent invoice number, the last four digits of the payment card and the name of a connected device.
    relevant: {account/two-factor: 2, handbook/manual-2fa-reset: 2}
    required_evidence: ["ten single-use recovery codes", "two of these three proofs"]
    answerable: true
    tags: [multi-document]

  - id: sixth-device-on-solo
    question: I use Solo on three computers and two phones. Can I add a tablet, and if not, how do I make room for it?
    answers:
      - Solo allows 5 devices, so you must first choose Unlink on the Devices page to free a place.
    relevant: {plans/solo: 2, account/devices: 2}
    required_evidence: ["up to 5 devices", "Choose Unlink to sign a device out"]
    answerable: true
    tags: [multi-document]

  - id: skip-folder-everywhere
    question: How do I keep a build folder out of both sync and backup?
    answers:
      - List it in a .tarnignore file for sync, and add a separate rule under Preferences, Backup, Exclusions for backup.
    relevant: {sync/file-names: 2, backup/exclusions: 2}
    required_evidence: [".tarnignore", "Preferences, Backup, Exclusions"]
    answerable: true
    tags: [multi-document]

  - id: team-three-seats-by-transfer
    question: Is the smallest annual Team subscription big enough to be paid by bank transfer?
    answers:
      - No, 3 seats at €140 come to €420 a year, and bank transfer needs an annual order of €1,000 or more.
    relevant: {plans/team: 2, billing/payment-methods: 2}
    required_evidence: ["€140 per seat a year", "annual orders of €1,000 or more"]
    answerable: true
    tags: [multi-document]

  # Unanswerable: on topic, but no document says.
  - id: referral-bonus
    question: How much extra storage do I get for referring a friend?
    answerable: false
    tags: [unanswerable]

  - id: iso-27001
    question: Is Tarnvault certified to ISO 27001?
    answerable: false
    tags: [unanswerable]

  - id: android-minimum-version
    question: Which Android version does the mobile app require?
    answerable: false
    tags: [unanswerable]

  - id: error-tv-451
    question: What does error TV-451 mean?
    answerable: false
    tags: [unanswerable]

  - id: webhook-retries
    question: How many times does the API retry a failed webhook delivery?
    answerable: false
    tags: [unanswerable]

  - id: release-date-6-3
    question: On what date was version 6.3 of the desktop app released?
    answerable: false
    tags: [unanswerable]

  - id: on-call-pay
    question: How much are engineers paid for a week on call?
    answerable: false
    tags: [unanswerable]

  - id: change-email-address
    question: How do I change the email address I sign in with?
    answerable: false
    tags: [unanswerable]

  - id: link-page-branding
    question: Can I put our company logo on the page that share link visitors see?
    answerable: false
    tags: [unanswerable]

  - id: courier-company
    question: Which courier company delivers the restore drives?
    answerable: false
    tags: [unanswerable]

  - id: renewable-energy
    question: Does the Frankfurt data centre run on renewable energy?
    answerable: false
    tags: [unanswerable]

  - id: reseller-margin
    question: What discount do resellers get on Enterprise seats?
    answerable: false
    tags: [unanswerable]
