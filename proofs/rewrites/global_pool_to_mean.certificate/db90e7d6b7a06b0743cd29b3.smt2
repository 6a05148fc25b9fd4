; What was simplified in the meaning of ReduceMean.
; `unsat` shows: (H <= 0) = false and (W <= 0) = false and 0 + 2 = 2 and 1 + 2 = 3 and 1*2 = 2 and 1*H = H and wrap(2) = 2 and wrap(3) = 3
(set-logic ALL)
(declare-fun n1 () Int)
(assert (>= n1 1))
(assert (<= n1 9223372036854775807))
(declare-fun n2 () Int)
(assert (>= n2 1))
(assert (<= n2 9223372036854775807))
(assert (not (and (and (and (= (<= n1 0) false) (= (<= n2 0) false)) (and (= (+ 2 0) 2) (= (+ 2 1) 3))) (and (and (= (* 1 2) 2) (= (* 1 n1) n1)) (and (= (ite (and (<= (- 9223372036854775808) 2) (<= 2 9223372036854775807)) 2 (+ (- 9223372036854775808) (mod (- 2 (- 9223372036854775808)) 18446744073709551616))) 2) (= (ite (and (<= (- 9223372036854775808) 3) (<= 3 9223372036854775807)) 3 (+ (- 9223372036854775808) (mod (- 3 (- 9223372036854775808)) 18446744073709551616))) 3))))))
(check-sat)
